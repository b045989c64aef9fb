//! A file of every format version still reads whole. `formats/N.pftrace` was written from the
//! events in `formats/N.jsonl`, and neither may change.

use tracer_events::Event;
use viewer_export::FORMAT_VERSION;

#[test]
fn every_version_reads() {
    for version in 1..=FORMAT_VERSION {
        let stem = format!("{}/tests/formats/{version}", env!("CARGO_MANIFEST_DIR"));
        let given = std::fs::read_to_string(format!("{stem}.jsonl")).unwrap();
        let given: Vec<Event> =
            given.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
        assert_eq!(crate::read(&std::fs::read(format!("{stem}.pftrace")).unwrap()).unwrap(), given);
    }
}
