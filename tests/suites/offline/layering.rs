//! Each crate depends only on the ones that `docs/architecture.md` allows it.

use std::process::Command;

use tracer_tests::repository;

const ALLOWED: [(&str, &[&str]); 13] = [
    ("tracer-events", &[]),
    ("tracer-settings", &[]),
    ("cupti-sys", &[]),
    ("tracer-kernels", &[]),
    ("tracer-analysis", &["tracer-events"]),
    ("viewer-export", &["tracer-events"]),
    ("tracer-injector", &["cupti-sys", "tracer-events", "tracer-settings", "viewer-export"]),
    ("tracer-otf2", &[]),
    ("tracer-formats", &["tracer-analysis", "tracer-events", "tracer-otf2"]),
    (
        "tracer",
        &["tracer-analysis", "tracer-events", "tracer-formats", "tracer-settings", "viewer-export"],
    ),
    ("tracer-samples", &["tracer-kernels"]),
    ("tracer-recording", &[]),
    ("tracer-replay", &["cupti-sys", "tracer-recording"]),
];

#[test]
fn crates_keep_to_their_layer() {
    let mut cargo = Command::new("cargo");
    let output = cargo
        .args(["metadata", "--no-deps", "--format-version", "1"])
        .current_dir(repository(""))
        .output()
        .unwrap();
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let tests = repository("tests").canonicalize().unwrap();
    for package in metadata["packages"].as_array().unwrap() {
        let manifest = std::path::Path::new(package["manifest_path"].as_str().unwrap());
        let is_listed = ALLOWED.iter().any(|(name, _)| package["name"] == *name);
        assert!(is_listed || manifest.starts_with(&tests), "add {} to ALLOWED", package["name"]);
    }
    for (name, allowed) in ALLOWED {
        let package = metadata["packages"]
            .as_array()
            .unwrap()
            .iter()
            .find(|package| package["name"] == name)
            .unwrap();
        let ours = package["dependencies"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|dependency| dependency["path"].is_string());
        for dependency in ours.map(|dependency| dependency["name"].as_str().unwrap()) {
            assert!(allowed.contains(&dependency), "{name} depends on {dependency}");
        }
    }
}
