fn main() {
    // With one name, a program that links the library and also preloads it gets one copy.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libtracer.so");
    // The driver, NVTX and exiting threads keep pointers into the library after a dlclose.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
    // The program's exceptions pass through our wrappers, so both must use one unwinder. Zig would link its own.
    println!("cargo::rerun-if-env-changed=WHEEL_UNWINDER");
    if let Ok(path) = std::env::var("WHEEL_UNWINDER") {
        println!("cargo::rustc-cdylib-link-arg={path}");
    }
}
