//! The reports on programs that are traced now. `KEEP_TRACES=$PWD/tests/data/traces` stores them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use tracer_tests::reports::{Source, Traced, collectives, kernel_lines};
use tracer_tests::{Run, built, nsys_counts, nvcc, oracle, repository, scrub};

use crate::{alone, shared};

/// These depend on how long kernels take, or on the GPU's free memory.
const TIMED: [&str; 10] = [
    "nccl",
    "stalls",
    "counters",
    "telemetry",
    "page-faults",
    "idle",
    "context-unused",
    "launch-bound",
    "needless-sync",
    "contexts-take-turns",
];

const RECORDED: [(&str, &str); 5] = [
    ("stalls", "--record=+kernel-lines"),
    ("counters-sampled", "--record=+counters"),
    ("counters-exact", "--record=+exact-counters"),
    ("telemetry", "--record=+telemetry"),
    ("page-faults", "--record=+unified-memory"),
];

const TORCHRUN: &str = "python3 -m torch.distributed.run --standalone --nproc-per-node=3";

fn program(source: &str, folder: &Path) -> OsString {
    let built = folder.join(source.trim_end_matches(".cu"));
    if built.exists() {
        built
    } else {
        nvcc(source, &["-g", "-lcuda", "-lcublas", "-lnvidia-ml"], folder)
    }
    .into()
}

fn trace(name: &str, folder: &Path) -> Traced {
    let script = |name| repository("tests/programs").join(name).into_os_string();
    let stock = || script("stock.py");
    let words: Vec<OsString> = match (name, name.split_once('.')) {
        (_, Some((rule, case))) => vec![program("audit.cu", folder), rule.into(), case.into()],
        ("counters-sampled" | "counters-exact", _) => {
            vec![program("counters.cu", folder), "kernels".into()]
        }
        ("telemetry", _) => vec![program("counters.cu", folder), "power".into()],
        ("stalls-cuda", _) => {
            std::fs::create_dir(folder.join("stalls")).unwrap();
            vec![nvcc(kernel_lines::IN_CUDA, &["-lineinfo"], folder).into()]
        }
        ("stalls-triton", _) => vec!["python3".into(), script(kernel_lines::IN_TRITON)],
        _ if name.starts_with("nccl-") => {
            let launcher = TORCHRUN.split(' ').map(OsString::from);
            let case = name.split('-').skip(1).map(OsString::from);
            launcher.chain([script(collectives::SCRIPT)]).chain(case).collect()
        }
        ("idle", _) => vec![program("idle.cu", folder)],
        ("torch" | "torch-ranges", _) => vec!["python3".into(), stock(), "torch".into()],
        ("jax", _) => vec!["python3".into(), stock(), "jax".into()],
        ("pytest", _) => vec!["pytest".into(), "-p".into(), "no:cacheprovider".into(), stock()],
        _ => vec![built("tracer-samples").into(), name.into()],
    };
    let (path, mut tracer) =
        (folder.join(format!("{name}.pftrace")), Command::new(built("tracer")));
    tracer.arg("run").args(["torch-ranges", "pytest"].contains(&name).then_some("--auto-ranges"));
    tracer.args(RECORDED.iter().filter(|(case, _)| name.starts_with(case)).map(|(_, flag)| flag));
    tracer.arg("-o").arg(&path).arg("--").args(&words).env("XLA_PYTHON_CLIENT_MEM_FRACTION", ".1");
    let is_timed = TIMED.iter().any(|timed| name.starts_with(timed));
    let run =
        if is_timed { alone(|| Run::new(&mut tracer)) } else { shared(|| Run::new(&mut tracer)) };
    assert!(
        run.status.success() || name.starts_with("outcome-unknown") || name.ends_with("hang"),
        "{name}: {}{}",
        run.stdout,
        run.stderr
    );
    // PyTorch warns of each pipeline of sends.
    assert!(
        (!run.stderr.contains("Warning") || name.starts_with("nccl-"))
            && run.stderr.contains("next: tracer summary"),
        "{}",
        run.stderr
    );

    let counts = match name {
        "idle" => alone(|| nsys_counts(&words)),
        "torch-ranges" => shared(|| nsys_counts(&words)),
        "counters-exact" => alone(|| oracle("ncu.py", &[&["stream".into()], &words[..]].concat())),
        "stalls-cuda" | "stalls-triton" => alone(|| oracle("ncu_lines.py", &words)),
        _ => String::new(),
    };
    let is_fact = |line: &&str| {
        line.split_once('=')
            .is_some_and(|(key, value)| !key.is_empty() && value.parse::<u64>().is_ok())
    };
    let facts: String = run
        .stdout
        .lines()
        .chain(counts.lines())
        .filter(is_fact)
        .map(|line| format!("{line}\n"))
        .collect();
    let kept = std::env::var_os("KEEP_TRACES").map(PathBuf::from);
    if !facts.is_empty() {
        kept.iter()
            .map(PathBuf::as_path)
            .chain([folder])
            .for_each(|folder| std::fs::write(folder.join(format!("{name}.txt")), &facts).unwrap());
    }
    kept.inspect(|kept| scrub(&path, &kept.join(path.file_name().unwrap())));
    Traced::in_folder(folder, name)
}

fn live(check: fn(Source)) {
    let folder = tempfile::tempdir().unwrap();
    check(&|name| trace(name, folder.path()));
}

tracer_tests::test_each_report!(
    #[ignore = "needs a GPU: run scripts/test-gpu"]
    live
);
