fn main() {
    // With one name, a program that links the library and also preloads it gets one copy.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libtracer.so");
    // The driver, NVTX and exiting threads keep pointers into the library after a dlclose.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-z,nodelete");
}
