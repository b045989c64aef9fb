//! Other tools' formats, out and in.

mod engines;
mod parquet;
mod queries;

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tracer_tests::{built, repository};

/// Runs the command in `folder`, and returns its status, stdout and stderr.
fn tracer(folder: &Path, arguments: &str) -> (i32, String, String) {
    let mut command = Command::new(built("tracer"));
    let output = command.args(arguments.split_whitespace()).current_dir(folder).output().unwrap();
    let text = |bytes: Vec<u8>| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

#[track_caller]
fn succeeds(folder: &Path, arguments: &str) -> String {
    let (status, stdout, stderr) = tracer(folder, arguments);
    assert_eq!(status, 0, "{arguments}: {stdout}{stderr}");
    stdout
}

#[track_caller]
fn refuses(folder: &Path, arguments: &str, words: &str) {
    let (status, _, stderr) = tracer(folder, arguments);
    assert!(status == 2 && stderr.contains(words), "{arguments}: {status}, {stderr}");
}

#[track_caller]
fn summary(folder: &Path, arguments: &str) -> Value {
    serde_json::from_str(&succeeds(folder, &format!("summary --format json {arguments}"))).unwrap()
}

/// A new folder with copies of these stored traces.
fn with_stored(names: &[&str]) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for name in names {
        let source = repository("tests/traces").join(name);
        std::fs::copy(&source, folder.path().join(source.file_name().unwrap())).unwrap();
    }
    folder
}
