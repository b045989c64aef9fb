//! `cargo install` keeps only the command, so there the command must hold the files that come with
//! it. Stable Cargo cannot depend on a shared library or a program, so a second Cargo builds them.
//! A build in a checkout does nothing here.

use std::env;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Set by `.cargo/config.toml`.
const CHECKOUT: &str = "CHECKOUT_OF_TRACER";
/// Each package, and the file that it makes.
const BUNDLED: [(&str, &str); 3] = [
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

/// Returns the folder that holds the files.
fn build_bundled(workspace: &Path, out: &Path) -> Result<PathBuf, Box<dyn Error>> {
    // The first Cargo holds the lock on its own folder. Inside that, ours is kept for as long.
    let kept = env::var_os("CARGO_TARGET_DIR").map(PathBuf::from).filter(|path| path.is_absolute());
    let mut folder = kept.unwrap_or(out.into()).join("embedded");
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(workspace).args(["build", "--locked", "--release"]);
    cargo.args(BUNDLED.iter().flat_map(|(package, _)| ["--package", package]));
    cargo.env("CARGO_TARGET_DIR", &folder).env("CARGO_BUILD_BUILD_DIR", &folder);
    let target = env::var("TARGET")?;
    if out.iter().any(|name| *name == *target) {
        cargo.args(["--target", &target]);
        folder.push(target);
    }
    run(&mut cargo)?;
    Ok(folder.join("release"))
}

/// The variable must name this workspace: a program that Cargo runs in another inherits it.
fn is_checkout(workspace: &Path) -> bool {
    let named = env::var_os(CHECKOUT).and_then(|folder| Path::new(&folder).canonicalize().ok());
    named.is_some() && named == workspace.canonicalize().ok()
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rustc-check-cfg=cfg(embedded)");
    let workspace = Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("..");
    println!("cargo::rerun-if-env-changed={CHECKOUT}");
    if is_checkout(&workspace) && env::var_os("CARGO_FEATURE_EMBED").is_none() {
        println!("cargo::rerun-if-changed=build.rs");
        return Ok(());
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let built = build_bundled(&workspace, &out)?;
    for (_, file) in BUNDLED {
        run(Command::new("strip").arg("-o").arg(out.join(file)).arg(built.join(file)))?;
    }
    println!("cargo::rustc-cfg=embedded");
    // There is no such file, so this runs each time, and the second Cargo decides what is stale.
    println!("cargo::rerun-if-changed=always");
    Ok(())
}
