use crate::export::pipeline;
use crate::source;
use ::parquet::file::reader::SerializedFileReader;
use std::path::Path;
use streamscope_interchange::{Selection, parquet};
use streamscope_trace::ThreadState::{Asleep, Ended, Running};
use streamscope_trace::scenario::Scenario;
use streamscope_trace::{Reading, Sample};

fn rows(folder: &Path, partition: &str, columns: &[&str]) -> Vec<String> {
    let path = folder.join(partition).join("part-0.parquet");
    let rows = SerializedFileReader::try_from(path.as_path())
        .unwrap()
        .into_iter()
        .map(|row| {
            let cells = row.unwrap().into_columns().into_iter();
            let cells = cells.filter(|(name, _)| columns.contains(&name.as_str()));
            cells
                .map(|(_, cell)| cell.to_string().replace('"', ""))
                .collect::<Vec<_>>()
                .join(" ")
        });
    rows.collect()
}

#[test]
fn a_slice_has_its_kind() {
    let trace = crate::import(include_str!("profile.json"));
    let scratch = tempfile::tempdir().unwrap();
    parquet::export(
        source(&trace, &Default::default(), Selection::default()),
        scratch.path(),
    )
    .unwrap();
    assert_eq!(
        rows(scratch.path(), "ranges/rank=3", &["kind"]),
        ["range", "operator"]
    );
}

#[test]
fn rows_go_to_their_ranks_and_empty_tables_still_exist() {
    let (trace, analysis) = pipeline();
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    parquet::export(source(&trace, &analysis, Selection::default()), folder).unwrap();

    let columns = ["duration_ns", "stream", "kind", "full_name", "correlation"];
    assert_eq!(
        rows(folder, "operations/rank=0", &columns),
        [
            "5000000 7 kernel produce 1",
            "null 7 record-event null 2",
            "null 8 wait-event null 3",
            "5000000 8 kernel consume 4",
            "null 8 record-event null 5",
        ]
    );
    assert_eq!(
        rows(folder, "operations/rank=1", &columns),
        ["5000000 7 kernel elsewhere 7"]
    );
    assert_eq!(
        rows(folder, "calls/rank=1", &["name", "correlation", "line"]),
        ["cudaLaunchKernel 7 7"]
    );
    assert_eq!(
        rows(
            folder,
            "findings/rank=0",
            &["finding", "severity", "operation"]
        ),
        ["1 note produce"]
    );
    assert!(rows(folder, "ranges/rank=0", &["name"]).is_empty());

    assert!(parquet::holds_only_tables(folder).unwrap());
    std::fs::write(folder.join("calls/rank=1/notes.txt"), "mine").unwrap();
    assert!(!parquet::holds_only_tables(folder).unwrap());
}

#[test]
fn a_sample_or_a_reading_stands_until_the_next() {
    let mut s = Scenario::default();
    let (thread, process, stack) = (s.thread, s.process, s.next_site());
    for (time_ns, state) in [(10, Running), (30, Asleep), (70, Ended)] {
        s.trace.samples.push(Sample {
            time_ns,
            thread,
            stack,
            state,
            holds_gil: state == Running,
        });
    }
    let name = s.trace.names.intern_ref("power (W)");
    for (time_ns, value) in [(5, 1.5), (8, 2.5), (40, 3.5)] {
        s.trace.counters.push(Reading {
            time_ns,
            process,
            name,
            value,
        });
    }
    let (trace, scratch) = (s.finish(), tempfile::tempdir().unwrap());
    let selection = Selection {
        from_ns: Some(20),
        ..Selection::default()
    };
    let folder = scratch.path();
    parquet::export(source(&trace, &Default::default(), selection), folder).unwrap();
    let columns = ["start_ns", "end_ns", "state", "holds_gil", "stack", "value"];
    assert_eq!(
        rows(folder, "samples/rank=0", &columns),
        ["10 30 running 1 [main]", "30 70 asleep 0 [main]"]
    );
    assert_eq!(
        rows(folder, "counters/rank=0", &columns),
        ["8 40 2.5", "40 70 3.5"]
    );
}
