//! A real recording of each released format version opens, whole.

mod reports;

use reports::{in_project, json_of, rows};
use serde_json::{Value, json};

/// The report and the statistics, once the counts and the kernels' time are seen to be all there.
fn open_whole(name: &str, operations: u64, kernels: u64, kernel_ns: u64) -> (Value, Value) {
    let trace = in_project(&format!("crates/cli/tests/fixtures/{name}.sscope"));
    let (report, stats) = (json_of("report", &trace), json_of("stats", &trace));
    let coverage = &report["coverage"];
    assert_eq!(coverage["losses"], json!([]));
    assert_eq!(
        [&coverage["operations"], &coverage["kernels"]],
        [operations, kernels]
    );
    let totals = rows(&stats["kernels"])
        .iter()
        .map(|kernel| kernel["total_ns"].as_u64().unwrap());
    assert_eq!(totals.sum::<u64>(), kernel_ns);
    (report, stats)
}

#[test]
fn version_1_from_record_keeps_its_spans_and_ranges() {
    let (_, stats) = open_whole("version-1.record", 343, 274, 486_045);
    let ranges: Vec<_> = rows(&stats["ranges"])
        .iter()
        .map(|range| json!([range["name"], range["count"]]))
        .collect();
    assert_eq!(
        json!(ranges),
        json!([["run", 1], ["step", 10], ["marked", 1], ["upload", 11]])
    );
}

#[test]
fn version_1_from_check_keeps_its_graph_and_footprints() {
    let (report, _) = open_whole("version-1.check", 32, 30, 61_312);
    assert_eq!(report["coverage"]["kernels_exact"], 30);
    assert_eq!(report["findings"][0]["rule"], "unordered-access");
}

#[test]
fn version_2_from_record_keeps_its_spans() {
    let (report, _) = open_whole("version-2.record", 9, 3, 3_552);
    assert_eq!(report["findings"], json!([]));
}

#[test]
fn version_2_from_check_keeps_its_graph_and_footprints() {
    let (report, _) = open_whole("version-2.check", 32, 30, 46_656);
    assert_eq!(report["coverage"]["kernels_exact"], 30);
    assert_eq!(report["findings"][0]["rule"], "unordered-access");
}
