//! Where the programs under test and the tools are. `GPU_KIT` names a folder from
//! `scripts/pack-gpu-kit` that holds them all, for machines without Rust or a network.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Once;

fn kit() -> Option<PathBuf> {
    std::env::var_os("GPU_KIT").map(|kit| std::path::absolute(kit).unwrap())
}

/// A file of the repository, found from the working folder since the tests may have been moved.
pub fn repository(file: &str) -> PathBuf {
    let here = std::env::current_dir().unwrap();
    let root = here.ancestors().find(|folder| folder.join("tests/programs").is_dir());
    root.expect("the tests run inside the repository").join(file)
}

fn once(done: &Once, command: &mut Command) {
    done.call_once(|| assert!(command.status().unwrap().success(), "{command:?} failed"));
}

/// A file of the release build, which is brought up to date first.
pub fn built(name: &str) -> PathBuf {
    static BUILT: Once = Once::new();
    let folder = kit().unwrap_or_else(|| {
        let target = repository("target");
        let mut cargo = Command::new("cargo");
        cargo.args(["build", "--quiet", "--release", "--workspace", "--target-dir"]).arg(&target);
        once(&BUILT, cargo.current_dir(repository("")));
        target.join("release")
    });
    folder.join(name)
}

/// For a tool that takes all the cores that it gets. The traced programs beside it have deadlines, such as
/// half a second for reading their symbols.
pub fn at_low_priority(program: &Path) -> Command {
    let mut nice = Command::new("nice");
    nice.arg(program);
    nice
}

/// One of the scripts in `tests/tools/perfetto`, with what it needs installed.
pub fn tool(script: &str) -> Command {
    static INSTALLED: Once = Once::new();
    let folder = kit().unwrap_or_else(|| {
        let folder = repository("target/tools/perfetto");
        once(&INSTALLED, Command::new(repository("tests/tools/perfetto/setup")).arg(&folder));
        folder
    });
    let packed_node = folder.join("node");
    let mut command =
        at_low_priority(if packed_node.exists() { &packed_node } else { Path::new("node") });
    command.arg(repository("tests/tools/perfetto").join(script)).arg(folder);
    command
}
