//! Runs that are analysed in parts or cut, against the same runs analysed whole.

#[path = "../../../trace/examples/generate/program.rs"]
mod program;
#[path = "../../../trace/examples/generate/ranks.rs"]
mod ranks;
#[path = "../../../trace/examples/generate/threads.rs"]
mod threads;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use streamscope_analysis::hazards::{Finding, Severity};
use streamscope_analysis::parts::{Memory, cut, digest};
use streamscope_analysis::steps::Focus;
use streamscope_analysis::{Analysis, analyse, analyse_with, time_host_copies};
use streamscope_trace::Trace;
use streamscope_trace::load::{Recording, Storage, TraceFile, load_all};

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path());
    Vec::from_iter(BTreeSet::from_iter(paths))
}

fn load(files: &[Vec<u8>]) -> Trace {
    let files = files.iter().map(|bytes| TraceFile::parse(bytes).unwrap());
    let mut trace = load_all(&Vec::from_iter(files), &|_| {}).unwrap();
    time_host_copies(&mut trace);
    trace
}

fn open(paths: &[PathBuf]) -> (Trace, Recording) {
    let files = Vec::from_iter(paths.iter().map(|path| std::fs::read(path).unwrap()));
    let whole = load(&files);
    let files = files.into_iter().map(Storage::Memory).collect();
    (
        whole,
        Recording::with_leaves_of(files, Some(200), &|_| {}).unwrap(),
    )
}

/// With this much, a run is about so many parts.
fn memory_for(recording: &Recording, parts: u64) -> Memory {
    let bytes = Some(recording.rows() * 340 / parts);
    Memory { bytes }
}

fn in_parts(recording: &Recording, focus: &Focus, parts: u64) -> (Trace, Analysis) {
    digest(recording, focus, &[], memory_for(recording, parts), &|_| {}).unwrap()
}

fn cut_of(recording: &Recording, focus: &Focus) -> Trace {
    let chosen = cut::choose(recording, focus, Memory::default(), &|_| {}).unwrap();
    let mut bytes = Vec::new();
    (recording.cut(chosen.window, &chosen.trace, focus.rank, &mut bytes)).unwrap();
    load(&[bytes])
}

fn said(trace: &Trace, finding: &Finding) -> String {
    let site = |subject: &streamscope_analysis::Subject| trace.stacks.site(subject.stack(trace));
    let mut lines = Vec::from_iter(
        finding
            .at_fault
            .iter()
            .map(|s| site(s).map(|frame| frame.line)),
    );
    lines.sort();
    format!(
        "{} {} at {lines:?}",
        finding.severity.id(),
        finding.rule.id()
    )
}

fn findings(trace: &Trace, analysis: &Analysis) -> BTreeSet<String> {
    (analysis
        .hazards
        .findings
        .iter()
        .map(|finding| said(trace, finding)))
    .collect()
}

/// What adds up exactly over parts.
fn sums(trace: &Trace, analysis: &Analysis) -> Vec<String> {
    let stalls = analysis.waits.stalls.iter().map(|stall| {
        let line = trace.stacks.site(stall.stack).map(|frame| frame.line);
        format!(
            "{:?} at {line:?}: {} ns in {}",
            stall.cause, stall.lost_ns, stall.count
        )
    });
    let findings = analysis.hazards.findings.iter();
    let findings = findings.map(|f| format!("{} {} times", said(trace, f), f.count));
    let steps = &analysis.pace.as_ref().unwrap().steps;
    let steps = format!("steps from {}: {:?}", steps.first_number, steps.done_ns);
    let kernels = format!("{} kernels", analysis.hazards.coverage.kernels);
    Vec::from_iter(BTreeSet::from_iter(
        stalls.chain(findings).chain([steps, kernels]),
    ))
}

fn assert_same_ledgers(parts: &Analysis, whole: &Analysis) {
    let [parts, whole] = [parts, whole].map(|analysis| &analysis.pace.as_ref().unwrap().ledgers);
    assert_eq!(parts.len(), whole.len());
    for ledger in whole {
        let other = parts
            .iter()
            .find(|other| other.device == ledger.device)
            .unwrap();
        let total_ns = ledger.sum_ns(|_| true);
        assert_eq!(other.sum_ns(|_| true), total_ns);
        for &(used, ns) in &ledger.lines {
            let error_ns = other.sum_ns(|other| other == used) - ns;
            assert!(
                error_ns.abs() < total_ns / 100,
                "{used:?} is {error_ns} off"
            );
        }
    }
}

#[test]
fn the_parts_of_a_job_add_up_to_the_whole() {
    let folder = tempfile::tempdir().unwrap();
    ranks::write(folder.path(), 2, 48_000, true).unwrap();
    let (whole, recording) = open(&files_in(folder.path()));
    let some_steps = Focus {
        steps: Some(3..20),
        ..Focus::default()
    };
    let (trace, analysis) = in_parts(&recording, &Focus::default(), 3);
    let (stated, expected) = (trace.whole_run().unwrap(), analyse(&whole));
    assert!(stated.parts >= 3 && trace.ops.len() < whole.ops.len() / 2);
    assert_eq!((stated.ops, stated.left_out), (whole.ops.len() as u64, 0));
    assert_eq!(sums(&trace, &analysis), sums(&whole, &expected));
    assert_same_ledgers(&analysis, &expected);

    let (_, analysis) = in_parts(&recording, &some_steps, 3);
    assert_same_ledgers(&analysis, &analyse_with(&whole, &some_steps, &[]));
}

#[test]
fn the_parts_of_many_threads_add_up_to_the_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("threads.sscope");
    threads::write(&path, 200_000, false).unwrap();
    let (whole, recording) = open(&[path]);
    let (trace, analysis) = in_parts(&recording, &Focus::default(), 3);
    let expected = analyse(&whole);
    assert_eq!(findings(&trace, &analysis), findings(&whole, &expected));
    let mean_ns = |analysis: &Analysis| analysis.pace.as_ref().unwrap().steps.mean_ns();
    assert!(mean_ns(&analysis).abs_diff(mean_ns(&expected)) < 100_000);
    let path_ns = |analysis: &Analysis| analysis.waits.critical_path.total_ns();
    assert!(path_ns(&analysis).abs_diff(path_ns(&expected)) < 1_000_000);
}

#[test]
fn a_cut_has_its_steps_by_their_numbers_and_little_else() {
    let folder = tempfile::tempdir().unwrap();
    ranks::write(folder.path(), 2, 16_000, false).unwrap();
    let (whole, recording) = open(&files_in(folder.path()));
    for rank in [None, Some(1)] {
        let focus = Focus {
            steps: Some(5..6),
            rank,
            ..Focus::default()
        };
        let cut = cut_of(&recording, &focus);
        assert_eq!(cut.processes.len(), if rank.is_some() { 1 } else { 2 });
        assert!(cut.ops.len() < 1500 * cut.processes.len());
        let [own, expected] =
            [analyse(&cut), analyse_with(&whole, &focus, &[])].map(|a| a.pace.unwrap());
        assert_eq!((own.steps.first_number, own.steps.count()), (5, 1));
        assert_eq!(own.steps.mean_ns(), expected.steps.mean_ns());
    }
}

/// Each is cut at the call that a finding is about, and at arbitrary times.
#[test]
fn real_recordings_keep_their_findings_when_cut_and_gain_none_in_parts() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../samples/recordings");
    let mut kept = 0;
    let is_defective = |path: &PathBuf| path.to_string_lossy().contains(".bug.check");
    // What a job's collectives show rests on their count from its start, which a cut lacks.
    let is_job = |path: &PathBuf| path.to_string_lossy().contains("ranks.");
    let paths = files_in(&folder).into_iter().filter(|path| !is_job(path));
    let paths = paths.enumerate();
    for (_, path) in paths.filter(|(number, path)| is_defective(path) || number % 8 == 0) {
        let (whole, recording) = open(std::slice::from_ref(&path));
        let analysis = analyse(&whole);
        let all = findings(&whole, &analysis);
        let cut_findings = |period| {
            let focus = Focus {
                period: Some(period),
                ..Focus::default()
            };
            let cut = cut_of(&recording, &focus);
            findings(&cut, &analyse(&cut))
        };
        let hazards = analysis.hazards.findings.iter();
        if let Some(finding) = hazards.into_iter().find(|f| f.severity > Severity::Note) {
            let times_ns = finding
                .at_fault
                .iter()
                .map(|subject| subject.time_ns(&whole));
            let time_ns = times_ns.max().unwrap();
            let found = cut_findings(time_ns..time_ns + 1);
            assert!(
                found.contains(&said(&whole, finding)),
                "{path:?}: {found:?} of {all:?}"
            );
            kept += 1;
        }
        let (trace, parts) = in_parts(&recording, &Focus::default(), 4);
        let hazards =
            |found: BTreeSet<String>| found.into_iter().filter(|text| !text.starts_with("note"));
        let middle_ns = whole
            .ops
            .raw
            .get(whole.ops.len() / 2)
            .map_or(1, |op| op.start_ns);
        for found in
            hazards(findings(&trace, &parts)).chain(hazards(cut_findings(middle_ns..i64::MAX)))
        {
            assert!(all.contains(&found), "{path:?} gains {found}");
        }
    }
    assert!(kept > 50, "{kept}");
}
