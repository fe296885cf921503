use crate::export::pipeline;
use crate::source;
use ::parquet::file::reader::SerializedFileReader;
use std::path::Path;
use streamscope_interchange::{Selection, parquet};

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
