//! Each way to install, done once, and what must work after each.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use tracer_tests::{Run, Scenario, built, complete, repository};

use crate::source::{Source, succeed};

fn empty_prefix(name: &str) -> PathBuf {
    let prefix = repository("target/installed").join(name);
    let _ = std::fs::remove_dir_all(&prefix);
    prefix
}

/// Makes `python` install into a new environment, which has no pip: that takes seconds to copy.
fn pip_install(mut python: Command, prefix: &Path) -> Command {
    succeed(Command::new("python3").args(["-m", "venv", "--without-pip"]).arg(prefix));
    python.args(["-m", "pip", "--python"]).arg(prefix.join("bin/python"));
    python.args(["install", "--quiet", "--no-compile"]);
    python
}

pub static WHEEL: LazyLock<PathBuf> = LazyLock::new(|| {
    let (source, wheels) = (Source::new(), empty_prefix("wheels"));
    let tools = repository("target/tools");
    std::fs::create_dir_all(&tools).unwrap();
    std::fs::create_dir(source.path().join("target")).unwrap();
    std::os::unix::fs::symlink(tools, source.path().join("target/tools")).unwrap();
    let mut build = source.command(source.path().join("scripts/build-wheel"));
    succeed(build.arg(&wheels).env("CFLAGS", "-O0 -g0"));
    std::fs::read_dir(wheels).unwrap().next().unwrap().unwrap().path()
});

pub static FROM_WHEEL: LazyLock<PathBuf> = LazyLock::new(|| {
    let prefix = empty_prefix("wheel");
    let mut pip = pip_install(Command::new("python3"), &prefix);
    succeed(pip.arg(format!("{}[cu12,cu13,arrow]", WHEEL.display())).args(["pandas", "polars"]));
    prefix
});

pub static FROM_CARGO: LazyLock<PathBuf> = LazyLock::new(|| {
    let (source, prefix) = (Source::new(), empty_prefix("cargo"));
    let mut cargo = source.command("cargo");
    cargo.args(["install", "--locked", "--git", &source.url(), "tracer", "--root"]);
    // From inside a checkout, whose settings must not count.
    succeed(cargo.arg(&prefix).current_dir(source.path()));
    prefix
});

/// A user's shell, in which nothing but `PATH` tells of the installation.
pub fn shell(prefix: &Path, home: &Path, script: &str) -> Command {
    let mut bash = Command::new("bash");
    bash.args(["-ec", script]).env_clear().env("HOME", home).env("CUDA_VISIBLE_DEVICES", "");
    bash.env("PATH", format!("{}/bin:/usr/bin:/bin", prefix.display()));
    bash
}

fn works(prefix: &Path) {
    let home = tempfile::tempdir().unwrap();
    let run = |script: &str| {
        let mut bash = shell(prefix, home.path(), script);
        let recording = repository("tests/data/recordings/streams.json.gz");
        bash.env("replay", built("tracer-replay")).env("recording", recording);
        bash.env("throwing", repository("tests/programs/throwing.cc"));
        let run = Run::new(bash.env("linked", repository("tests/programs/linked.c")));
        assert!(run.status.success(), "{script}: {}", run.stderr);
        run
    };
    let demo = run("tracer demo");
    complete(&demo.trace());
    demo.trace().expect("select count(*) from timeline where category = 'kernel'", 5);
    for way in ["tracer run --", "LD_PRELOAD=$(tracer lib-path)"] {
        let traced = run(&format!("{way} $replay $recording"));
        Scenario::named("streams").check(&traced.trace(), &traced.stdout);
    }
    let link = r#"library=$(dirname "$(tracer lib-path)")
        cc $linked -I "$(tracer include-path)" -L $library -Wl,-rpath,$library -ltracer -ldl -rdynamic
        ./a.out"#;
    assert!(run(link).stdout.starts_with("start=api\nbefore=0,0,0\n"));
    let throw = "c++ -shared -fPIC -DENGINE $throwing -o engine.so; c++ $throwing -ldl; tracer run -- ./a.out ./engine.so";
    assert_eq!(run(throw).stdout, "out of memory\n");
    assert!(std::fs::read(prefix.join("bin/tracer")).unwrap().starts_with(b"\x7fELF"));
}

#[test]
#[ignore = "slow: run scripts/test-slow"]
fn a_wheel() {
    works(&FROM_WHEEL);
}

#[test]
#[ignore = "slow: run scripts/test-slow"]
fn cargo_from_git() {
    works(&FROM_CARGO);
}

#[test]
#[ignore = "slow: run scripts/test-slow"]
fn pip_from_git() {
    let (source, prefix) = (Source::new(), empty_prefix("git"));
    succeed(pip_install(source.command("python3"), &prefix).arg(format!("git+{}", source.url())));
    drop(source);
    works(&prefix);

    let mut pip = Command::new("python3");
    pip.args(["-m", "pip", "--python"]).arg(prefix.join("bin/python"));
    succeed(pip.args(["uninstall", "--yes", "cuda-tracer"]));
    let left = succeed(Command::new("find").args([".", "-type", "f"]).current_dir(&prefix));
    assert!(!left.contains("tracer"), "{left}");
}
