//! Inside a crate, a module uses only those above it, and no two files import each other.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use tracer_tests::repository;

/// Each crate's folder, with its top-level modules from the lowest layer up.
const LAYERS: &[(&str, &[&str])] = &[
    ("injector", &["os", "nvidia", "record", "sources", "timeline", "output", "session", "entry"]),
    (
        "settings",
        &[
            "variables",
            "error",
            "spelling",
            "numbers",
            "control",
            "cupti_search",
            "identity",
            "job",
            "output",
            "limit",
            "record",
            "window",
            "period",
            "host_rate",
            "counters",
            "settings",
        ],
    ),
    ("otf2", &["buffers", "library", "communication", "definitions", "archive"]),
    (
        "analysis",
        &[
            "units",
            "kernel_names",
            "kernel_families",
            "pieces",
            "journal",
            "stacks",
            "distribution",
            "filter",
            "identity",
            "per_device",
            "model",
            "launched_ranges",
            "steps",
            "host",
            "lines",
            "tensors",
            "kernel_lines",
            "collectives",
            "summary",
            "audit",
            "explain",
            "gate",
            "reports",
            "report_threads",
            "process_analysis",
            "live",
        ],
    ),
    ("formats", &["import", "series", "export", "otf2", "parquet", "chrome", "pprof"]),
    (
        "tracer",
        &[
            "exit_status",
            "terminal",
            "http",
            "interrupt",
            "install",
            "output",
            "render",
            "config",
            "traces",
            "gate",
            "launch",
            "watch",
            "commands",
        ],
    ),
    (
        "events",
        &[
            "ids",
            "time",
            "collectives",
            "demangling",
            "shape",
            "idle",
            "backward",
            "context",
            "finding",
            "measure",
            "memory",
            "not_recorded",
            "nvtx",
            "paging",
            "process",
            "stack",
            "dataloader",
            "kernel_samples",
            "site",
            "tensors",
            "host",
            "step",
            "critical_path",
            "occupancy",
            "call",
            "gpu",
            "transfer",
            "communication",
            "op_details",
            "health",
            "event",
            "live_state",
            "times",
            "deprecated",
        ],
    ),
    (
        "viewer-export",
        &[
            "proto",
            "label",
            "flow",
            "vocabulary",
            "track",
            "encode",
            "decode",
            "kinds",
            "write",
            "read",
            "deprecated",
        ],
    ),
];

/// Pairs of layers of the injector of which the first does not use the second, although it is above.
const APART: [(&str, &str); 6] = [
    ("record", "nvidia"),
    ("timeline", "nvidia"),
    ("timeline", "sources"),
    ("output", "nvidia"),
    ("output", "sources"),
    ("output", "timeline"),
];

/// A module's path from its crate's root.
type Module = Vec<String>;

/// Each module's code, without its comments and its tests.
fn read_modules(folder: &Path, module: &Module, found: &mut BTreeMap<Module, String>) {
    for entry in folder.read_dir().unwrap() {
        let path = entry.unwrap().path();
        let (name, mut inner) = (path.file_stem().unwrap().to_str().unwrap(), module.clone());
        if !["mod", "lib", "main"].contains(&name) {
            inner.push(name.into());
        }
        if path.is_dir() {
            read_modules(&path, &inner, found);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = std::fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod ").next().unwrap().lines();
            found.insert(inner, code.filter(|line| !line.trim().starts_with("//")).collect());
        }
    }
}

/// Reads `a::{b, c::d}` from the front of `text`, and adds each path below `from`.
fn read_paths(text: &mut &str, mut from: Module, paths: &mut Vec<Module>) {
    if let Some(rest) = text.trim_start().strip_prefix('{') {
        *text = rest;
        loop {
            read_paths(text, from.clone(), paths);
            let (end, rest) = text[text.find([',', '}']).unwrap()..].split_at(1);
            *text = rest;
            if end == "}" {
                return;
            }
        }
    }
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let rest = text.trim_start();
    let (word, rest) = rest.split_at(rest.find(|c| !is_word(c)).unwrap_or(rest.len()));
    match word {
        "crate" => from.clear(),
        "super" => _ = from.pop(),
        "" | "self" => {}
        _ => from.push(word.into()),
    }
    *text = rest.strip_prefix("::").unwrap_or(rest);
    if rest.starts_with("::") { read_paths(text, from, paths) } else { paths.push(from) }
}

fn paths_in(module: &Module, code: &str) -> Vec<Module> {
    let mut paths = Vec::new();
    for (at, _) in code.match_indices("crate::").chain(code.match_indices("super::")) {
        if !code[..at].ends_with("::") && !code[..at].ends_with("pub(in ") {
            read_paths(&mut &code[at..], module.clone(), &mut paths);
        }
    }
    paths
}

/// Pairs of modules with one parent, of which the first, or something in it, uses the second.
fn uses(modules: &BTreeMap<Module, String>) -> BTreeSet<(Module, Module)> {
    let mut uses = BTreeSet::new();
    for (user, code) in modules {
        for used in paths_in(user, code) {
            let shared = user.iter().zip(&used).take_while(|(a, b)| a == b).count();
            if shared < user.len().min(used.len()) && modules.contains_key(&used[..=shared]) {
                uses.insert((user[..=shared].to_vec(), used[..=shared].to_vec()));
            }
        }
    }
    uses
}

fn crate_modules(folder: &str) -> BTreeMap<Module, String> {
    let mut modules = BTreeMap::new();
    read_modules(&repository(folder).join("src"), &Vec::new(), &mut modules);
    // An old name is exported from the module that has the new one, which is no circle of code.
    modules.remove(&vec!["deprecated".to_owned()]);
    modules
}

/// Those that are part of a circle, or lie between two.
fn circular(mut uses: BTreeSet<(Module, Module)>) -> BTreeSet<(Module, Module)> {
    loop {
        let (users, used): (BTreeSet<_>, BTreeSet<_>) = uses.iter().cloned().unzip();
        let before = uses.len();
        uses.retain(|(from, to)| used.contains(from) && users.contains(to));
        if uses.len() == before {
            return uses;
        }
    }
}

#[test]
fn modules_keep_to_their_layer() {
    for (folder, layers) in LAYERS {
        let uses = uses(&crate_modules(folder));
        let layer = |module: &Module| {
            let found = layers.iter().position(|layer| *layer == module[0]);
            found.unwrap_or_else(|| panic!("add {module:?} to the layers of {folder}"))
        };
        assert!(!uses.is_empty(), "{folder}");
        for (user, used) in &uses {
            assert!(layer(used) <= layer(user), "in {folder}, {user:?} uses {used:?}");
        }
        assert_eq!(circular(uses), BTreeSet::new(), "in {folder}, these import each other");
    }
}

#[test]
fn no_source_uses_another_and_the_timeline_knows_none() {
    let modules = crate_modules("injector");
    let is_source = |module: &Module| {
        module.len() == 2 && repository("injector/src/sources").join(&module[1]).is_dir()
    };
    for (user, used) in uses(&modules) {
        let are_apart = APART.contains(&(&*user[0], &*used[0]));
        let are_sources = is_source(&user) && is_source(&used);
        assert!(!are_apart && !are_sources, "{user:?} uses {used:?}");
    }
    for (module, code) in &modules {
        let is_free_of_cupti = module.first().is_some_and(|layer| {
            ["os", "record", "timeline", "output", "session"].contains(&layer.as_str())
        });
        assert!(!is_free_of_cupti || !code.contains("cupti_sys"), "{module:?} knows CUPTI's types");
    }
}

#[test]
fn a_circle_is_found() {
    let module = |path: &str| path.split('/').map(String::from).collect::<Module>();
    let modules = [
        ("a", ""),
        ("a/b", "use crate::{c::{self, Thing}, d};"),
        ("c", "fn f() { super::a::b::g() }"),
        ("d", ""),
    ];
    let modules = modules.map(|(path, code)| (module(path), code.to_owned())).into();
    let circle = [(module("a"), module("c")), (module("c"), module("a"))];
    assert_eq!(circular(uses(&modules)), circle.into());
}
