//! `cargo install` keeps only the command, so there the command must hold the files that come with
//! it. Stable Cargo cannot depend on a shared library or a program, so a second Cargo builds them.
//! Any other build does nothing here.

use std::env;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Each package, and the file that it makes.
const PARTS: [(&str, &str); 3] = [
    ("tracer-injector", "libtracer.so"),
    ("tracer-samples", "tracer-samples"),
    ("tracer-replay", "tracer-replay"),
];

fn run(command: &mut Command) -> Result<(), String> {
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("{command:?} failed: {status}")),
        Err(error) => Err(format!("cannot start {:?}: {error}", command.get_program())),
    }
}

/// Returns the folder that holds the parts.
fn build_parts(workspace: &Path, out: &Path) -> Result<PathBuf, Box<dyn Error>> {
    // The first Cargo holds the lock on its own folder. Inside that, ours is kept for as long.
    let kept = env::var_os("CARGO_TARGET_DIR").map(PathBuf::from).filter(|path| path.is_absolute());
    let mut folder = kept.unwrap_or(out.into()).join("embedded");
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(workspace).args(["build", "--locked", "--release"]);
    cargo.args(PARTS.iter().flat_map(|(package, _)| ["--package", package]));
    cargo.env("CARGO_TARGET_DIR", &folder).env("CARGO_BUILD_BUILD_DIR", &folder);
    let target = env::var("TARGET")?;
    if out.iter().any(|name| *name == *target) {
        cargo.args(["--target", &target]);
        folder.push(target);
    }
    run(&mut cargo)?;
    Ok(folder.join("release"))
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rustc-check-cfg=cfg(embedded)");
    let workspace = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("..");
    // Cargo leaves this file in the checkouts that it makes for `cargo install --git`.
    if !workspace.join(".cargo-ok").exists() && env::var_os("CARGO_FEATURE_EMBED").is_none() {
        println!("cargo::rerun-if-changed=build.rs");
        return Ok(());
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let built = build_parts(&workspace, &out)?;
    for (_, file) in PARTS {
        run(Command::new("strip").arg("-o").arg(out.join(file)).arg(built.join(file)))?;
    }
    println!("cargo::rustc-cfg=embedded");
    // There is no such file, so this runs each time, and the second Cargo decides what is stale.
    println!("cargo::rerun-if-changed=always");
    Ok(())
}
