//! What is in the wheel, which systems it runs on, and its extras.

use std::io::Write;
use std::path::Path;
use std::process::Command;

use tracer_tests::{Run, repository};

use crate::routes::{FROM_WHEEL, WHEEL, shell};
use crate::source::succeed;

const NATIVE: [&str; 4] = [
    "bin/tracer",
    "libexec/cuda-tracer/libtracer.so",
    "libexec/cuda-tracer/tracer-samples",
    "libexec/cuda-tracer/tracer-replay",
];
const GLIBC: [&str; 7] = ["c", "m", "dl", "pthread", "rt", "util", "gcc_s"];

#[test]
#[ignore = "slow: run scripts/test-slow"]
fn it_holds_the_header_the_licences_and_the_types() {
    let (version, machine) = (env!("CARGO_PKG_VERSION"), std::env::consts::ARCH);
    assert!(
        WHEEL.ends_with(format!("cuda_tracer-{version}-py3-none-manylinux_2_28_{machine}.whl"))
    );
    let list = succeed(Command::new("python3").args(["-m", "zipfile", "--list"]).arg(&*WHEEL));
    for file in ["/tracer.h", "/licenses/LICENSE-MIT", "/licenses/LICENSE-APACHE", "/py.typed"] {
        assert!(list.contains(file), "{file} is not in {list}");
    }
    let read =
        "import sys, zipfile; print(zipfile.ZipFile(sys.argv[1]).read(sys.argv[2]).decode())";
    let file = format!("cuda_tracer-{version}.dist-info/licenses/THIRD-PARTY-NOTICES");
    let notices = succeed(Command::new("python3").args(["-c", read]).arg(&*WHEEL).arg(file));
    // The last is the author of the C library inside `libdeflate-sys`.
    for words in ["==== clap 4", "==== parquet ", "NOTICE", "Eric Biggers"] {
        assert!(notices.contains(words), "{words} is not in the notices");
    }
    assert!(!notices.contains("==== tracer"));
}

#[test]
#[ignore = "slow: run scripts/test-slow"]
fn it_is_stripped_and_needs_nothing_but_glibc_2_28() {
    for file in NATIVE {
        let read =
            |flag| succeed(Command::new("readelf").args(["-W", flag]).arg(FROM_WHEEL.join(file)));
        assert!(!read("--sections").contains(".symtab"), "{file}");
        for line in read("--dynamic").lines().filter(|line| line.contains("(NEEDED)")) {
            let is_known = GLIBC.iter().any(|name| line.contains(&format!("[lib{name}.so.")));
            assert!(is_known || line.contains("[ld-linux"), "{file}: {line}");
        }
        // A library can be linked with symbols that nothing defines. They have no version.
        let symbols = read("--dyn-syms");
        let unversioned =
            |line: &&str| line.contains("GLOBAL") && line.contains(" UND ") && !line.contains('@');
        assert_eq!(symbols.lines().find(unversioned), None, "{file}");

        let needs = read("--version-info");
        let versions =
            needs.lines().filter_map(|line| line.split("Name: ").nth(1)?.split(' ').next());
        // Every system with that glibc has these versions of the unwinder.
        let versions =
            versions.filter(|version| !["GCC_3.0", "GCC_3.3", "GCC_4.2.0"].contains(version));
        let minor =
            |version: &str| version.strip_prefix("GLIBC_2.")?.split('.').next()?.parse().ok();
        let newest = versions.map(|version| (minor(version).unwrap_or(u32::MAX), version)).max();
        assert!(matches!(newest, Some((..=28, _))), "{file} needs {newest:?}");
    }
}

#[test]
#[ignore = "slow: run scripts/test-slow"]
fn a_program_that_is_not_python_gets_the_cupti_of_an_extra() {
    if let Some(toolkit) = ["/usr/local/cuda", "/opt/cuda"].iter().find(|f| Path::new(f).exists()) {
        let skipped = format!("skipped: the CUPTI in {toolkit} comes before an extra's\n");
        return std::io::stderr().write_all(skipped.as_bytes()).unwrap();
    }
    // The environment is neither active nor on `PATH`, as with pipx.
    let script = r#"cc "$1" -ldl -rdynamic; LD_PRELOAD=$("$0" lib-path) ./a.out $2"#;
    for (driver, major) in [("13000", "13"), ("12040", "12")] {
        let mut bash = shell(Path::new("/none"), Path::new("/none"), script);
        bash.arg(FROM_WHEEL.join("bin/tracer"))
            .arg(repository("tests/programs/installed/which_cupti.c"));
        let run = Run::new(bash.arg(driver));
        // With no real driver, CUPTI 13 refuses to start once it is loaded, and the search goes on.
        let prefix = FROM_WHEEL.canonicalize().unwrap();
        let ours = run.stdout.lines().filter(|line| line.contains(prefix.to_str().unwrap()));
        let newest = ours.filter_map(|line| line.split_once("/libcupti.so.")).map(|(_, v)| v).max();
        assert_eq!(newest, Some(major), "{}", run.stderr);
    }
}
