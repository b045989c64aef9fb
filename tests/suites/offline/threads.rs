//! The reports are the same on any number of threads, whatever cores the machine has.

use std::convert::Infallible;
use std::sync::Arc;

use serde_json::{Value, json};
use tracer_analysis::audit::AuditBuilder;
use tracer_analysis::explain::{Explainer, Question};
use tracer_analysis::gate::{Profile, RunSet};
use tracer_analysis::model::Reading;
use tracer_analysis::summary::{Grouping, Summariser};
use tracer_analysis::{Filter, ProcessAnalysis, ProcessResult};
use tracer_events::Timestamp;
use tracer_tests::{repository, simulated};
use viewer_export::{BatchReader, Outline, Reader, Section};

fn reports(process: &ProcessResult) -> (Value, RunSet) {
    let mut summariser = Summariser::new(Timestamp(0), Some(Grouping::Stream));
    let (mut audit, mut explainer) = (AuditBuilder::new(Timestamp(0)), Explainer::new(1));
    summariser.add(0, process);
    audit.add(0, process);
    explainer.add(0, process);
    let (mut profile, mut runs) = (Profile::default(), RunSet::default());
    profile.add(0, process);
    runs.add(&profile).unwrap();
    let audit = audit.finish();
    let explanation = explainer.finish(&audit.findings, &Question::default()).ok();
    let host_ns = process.state().clock.times().total();
    (json!([summariser.finish_full(), audit, explanation, host_ns]), runs)
}

/// For the last process of the file.
fn assert_alike(file: &[u8], filter: &Filter) {
    let bytes = Outline::read(file).unwrap().sections.pop().unwrap().bytes;
    let own = &file[bytes.start as usize..bytes.end as usize];
    let begin = || {
        let analysis = ProcessAnalysis::new(filter.clone()).with_reading(Reading::Windows);
        analysis.with_audit().with_explanation().with_profile(1)
    };
    let mut analysis = begin();
    Reader::from_offset(own, bytes.start).for_each(|read| analysis.add(read.unwrap().1));
    let expected = reports(&analysis.finish());
    // With 7, each group of reports has a thread to itself.
    for (decoders, threads) in [(0, 1), (3, 7)] {
        let process = begin().read(threads, |add| {
            let reader = BatchReader::from_offset(own, bytes.start);
            let Ok(read) = reader.read(decoders, |_, events| Ok::<_, Infallible>(add(events)));
            read
        });
        assert!(reports(&process.unwrap()) == expected, "on {threads} threads");
    }
}

fn stored(name: &str) -> Vec<u8> {
    std::fs::read(repository(&format!("tests/data/traces/{name}.pftrace"))).unwrap()
}

#[test]
fn real_traces() {
    for name in ["finetune-slow", "nccl-ddp-hang", "jax-sampled", "idle", "counters-sampled"] {
        assert_alike(&stored(name), &Filter::default());
    }
}

#[test]
fn with_filters() {
    let name = Arc::new(|name: &str| name.contains("gemm"));
    assert_alike(&stored("lines-transformer"), &Filter { name: Some(name), ..Filter::default() });
    let range = Arc::new(|name: &str| name.contains('e'));
    assert_alike(&stored("torch-ranges"), &Filter { range: Some(range), ..Filter::default() });
}

/// Its steady steps are added up in eight pieces.
#[test]
fn a_long_run() {
    let file = tempfile::NamedTempFile::new().unwrap();
    simulated::write(file.path(), 0, simulated::training(0, 8000));
    assert_alike(&std::fs::read(file.path()).unwrap(), &Filter::default());
}

#[test]
fn processes_can_be_read_in_any_order() {
    let file = stored("nccl-ddp-none");
    let analyse = |section: Section| {
        let (mut analysis, bytes) = (ProcessAnalysis::new(Filter::default()), section.bytes);
        let own = &file[bytes.start as usize..bytes.end as usize];
        Reader::from_offset(own, bytes.start).for_each(|read| analysis.add(read.unwrap().1));
        analysis.finish()
    };
    let sections = Outline::read(&file[..]).unwrap().sections;
    let processes = Vec::from_iter(sections.into_iter().map(analyse));
    let summary = |first: usize| {
        let mut summariser = Summariser::new(Timestamp(0), None);
        for index in (first..processes.len()).chain(0..first) {
            summariser.add(index, &processes[index]);
        }
        json!(summariser.finish_full())
    };
    assert!((1..processes.len()).all(|first| summary(first) == summary(0)));
}
