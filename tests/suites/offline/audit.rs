//! `tracer audit` and `tracer summary` on the stored traces, and the audit's settings and export.

use std::collections::{HashMap, HashSet};
use std::process::Command;

use tracer_events::{CallEnd, CallStack, Event};
use tracer_tests::reports::{Source, Traced, list};
use tracer_tests::{Run, Trace, built, consistent, repository};

fn stored(check: fn(Source)) {
    check(&Traced::stored);
}

tracer_tests::test_each_report!(
    #[cfg(test)]
    stored
);

#[test]
fn every_rule_has_its_samples_and_its_entry() {
    let page = std::fs::read_to_string(repository("docs/audit.md")).unwrap();
    for rule in tracer_analysis::audit::RULES {
        assert!(
            page.contains(&format!("| `{}` | {} |", rule.id, rule.severity.name())),
            "{}",
            rule.id
        );
        assert!(
            crate::steps::real::RULES.contains(&rule.id)
                || crate::collectives::RULES.contains(&rule.id)
                || crate::host::RULES.contains(&rule.id)
                || ["hit", "miss"].iter().all(|case| Traced::stored(&format!(
                    "{}.{case}",
                    rule.id
                ))
                .path
                .exists()),
            "{}",
            rule.id
        );
    }
}

fn with_config(config: &[u8], flags: &str) -> Run {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("tracer.toml"), config).unwrap();
    let traces = ["tiny-copies.hit", "launch-bound.hit"].map(|name| Traced::stored(name).path);
    Run::within(
        folder,
        Command::new(built("tracer")).arg("audit").args(traces).args(flags.split_whitespace()),
    )
}

#[test]
fn flags_and_the_config_file_choose_what_fails() {
    let allows = "[audit]\r\nallow = [\"tiny-copies\"]\r\n";
    let utf16: Vec<_> =
        format!("\u{feff}{allows}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for (config, flags, status) in [
        (&b""[..], "", 1),
        (b"", "--fail-on error", 0),
        (b"", "--allow tiny-copies", 0),
        (b"", "--allow tiny-copies --fail-on note", 1),
        (allows.as_bytes(), "", 0),
        (format!("\u{feff}{allows}").as_bytes(), "--allow launch-bound --fail-on note", 0),
        (&utf16, "", 0),
        (b"audit.fail-on = 'never'", "", 0),
        (b"audit.fail-on = 'never'", "--fail-on warning", 1),
    ] {
        let run = with_config(config, flags);
        assert_eq!(run.status.code(), Some(status), "{flags} {}", run.stderr);
    }
    assert!(with_config(allows.as_bytes(), "").stdout.contains("1 note (1 allowed)."));
}

#[test]
fn a_mistake_in_either_is_named() {
    for (config, flags, words) in [
        ("", "--allow tiny-copy", &["--allow", "use one of"][..]),
        ("audit.allow = ['tiny-copis']", "", &["tracer.toml", "did you mean \"tiny-copies\""]),
        ("\n[audit]\nalow = []", "", &["tracer.toml", "line 3", "`alow`"]),
        ("", "--config absent.toml", &["absent.toml", "No such file"]),
    ] {
        let run = with_config(config.as_bytes(), flags);
        run.said_once(words);
        assert_eq!((run.status.code(), &*run.stdout), (Some(2), ""));
    }
}

#[test]
fn findings_appear_at_their_place_once() {
    let traced = Traced::stored("use-after-context-destroyed.hit");
    let first = traced.run("export --findings -o once.pftrace");
    let run = Run::tracer(first.folder, "export once.pftrace --findings -o twice.pftrace");
    let trace = Trace::load(&run.path("twice.pftrace"));
    consistent(&trace);
    tracer_tests::complete(&trace);
    trace.expect(
        "select finding.name, finding.@severity, call.name, finding.@stack = call.@stack from timeline finding
         left join timeline call on (call.ts, call.tid, call.category) = (finding.ts, finding.tid, 'api')
         where finding.category = 'audit' order by finding.ts",
        ["cuMemsetD8", "cuEventRecord", "cuLaunchKernel"].map(|call| format!("use-after-context-destroyed|error|{call}|1\n")).concat(),
    );
    assert_eq!(
        list(&Traced::in_folder(run.folder.path(), "twice").json("audit")["findings"]).len(),
        3
    );
}

#[test]
fn the_flame_graph_has_what_was_live_then() {
    let traced = Traced::stored("memory-never-freed.hit");
    for (moment, mebibytes) in [("peak", vec![3, 8]), ("exit", vec![3])] {
        let run = traced.run(&format!("export --flame-graph {moment} -o m.folded"));
        let folded = std::fs::read_to_string(run.path("m.folded")).unwrap();
        let sizes: Vec<u64> = folded
            .lines()
            .map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap() >> 20)
            .collect();
        assert!(sizes == mebibytes && folded.starts_with("main (audit.cu:"), "{folded}");
    }
    Traced::stored("memory-never-freed.miss")
        .run("export --flame-graph exit -o m.svg")
        .said_once(&["no device memory was live"]);
}

#[test]
fn the_stored_traces_hold_no_path() {
    let mut entries = vec![repository("tests/data/traces")];
    while let Some(entry) = entries.pop() {
        entries.extend(entry.read_dir().into_iter().flatten().map(|inner| inner.unwrap().path()));
        let is_trace = entry.extension() == Some("pftrace".as_ref());
        let (mut names, mut stacks) = (HashSet::new(), HashMap::<_, Vec<CallStack>>::new());
        let mut is_known = |stack: &CallStack| {
            let alike = stacks.entry(stack.id).or_default();
            let is_known = alike.contains(stack);
            alike.extend((!is_known).then(|| stack.clone()));
            is_known
        };
        for (_, mut event) in is_trace.then(|| tracer_tests::events(&entry)).into_iter().flatten() {
            // Stacks are most of the text, so each is checked once. The rest of its event is always checked.
            match &mut event {
                Event::Gpu(_) | Event::CallEnd(CallEnd { args: None, .. }) => continue,
                Event::CallBegin(call) if !names.insert(call.name.clone()) => continue,
                Event::CallEnd(CallEnd { args: Some(args), .. }) => {
                    args.stack.take_if(|stack| !names.insert(stack.clone()));
                }
                Event::OpDetails(details) => {
                    if let Some(site) = details.site.as_mut().filter(|site| is_known(&site.stack)) {
                        site.stack = CallStack::new(site.stack.id, []);
                    }
                }
                Event::HostSample(sample) if is_known(&sample.stack) => {
                    sample.stack = CallStack::new(sample.stack.id, []);
                }
                _ => {}
            }
            let text = serde_json::to_string(&event).unwrap();
            assert!(!text.contains("(/") && !text.contains("\"/"), "{entry:?}: {text}");
        }
    }
}
