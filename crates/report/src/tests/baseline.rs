use super::{MS, report};
use crate::{Report, Topic};
use anstream::adapter::strip_str;
use streamscope_analysis::analyse;
use streamscope_analysis::hazards::Severity;
use streamscope_trace::scenario::{Scenario, writes};
use streamscope_trace::*;

/// Twelve steps of one kernel of so many milliseconds, on a GPU of this model, after a race of each name.
fn run(gpu: &str, kernel_ms: i64, races: &[&str]) -> Trace {
    let mut s = Scenario::default();
    let device = &mut s.trace.devices.raw[0];
    device.name = gpu.into();
    device.multiprocessors = Some(Multiprocessors {
        count: 132,
        compute_capability: [9, 0],
        threads: 2048,
        registers: 65536,
        shared_bytes: 233_472,
        blocks: 32,
    });
    let needs = KernelNeeds {
        process: s.process,
        full_name: s.trace.names.intern_ref("gemm<float>"),
        block: BlockNeeds {
            threads: 256,
            dynamic_shared_bytes: 0,
            static_shared_bytes: 0,
            registers_per_thread: 128,
        },
    };
    s.trace.kernel_needs.push(needs);
    s.trace.run.command = vec!["./train".into(), "two words".into()];
    let streams = [(); 2].map(|_| s.stream(StreamKind::NonBlocking));
    for name in races {
        let buffer = s.malloc(Memory::Device, 64);
        for stream in streams {
            s.kernel(stream, name, &[writes(buffer, 64)]);
        }
    }
    s.kernel(streams[0], "gemm<int>", &[]);
    s.sync_device();
    s.work_ns = kernel_ms * MS;
    for _ in 0..12 {
        let began_ns = s.now_ns;
        s.at_line(50).kernel(streams[0], "gemm<float>", &[]);
        s.sync_device();
        s.slice(SliceKind::Range, "step", began_ns..s.now_ns);
    }
    s.finish()
}

fn against<'a>(old: &Trace, new: &'a Trace, suppressions: &str) -> Report<'a> {
    let mut report = report(new, suppressions);
    report.compare_with((old, &analyse(old)));
    report
}

#[test]
fn it_opens_with_the_verdict_and_shows_only_what_is_new() {
    let (old, new) = (run("A100", 77, &["a", "b"]), run("L4", 124, &["b", "c"]));
    insta::assert_snapshot!(strip_str(&against(&old, &new, "").text(false)));
}

#[test]
fn only_a_new_finding_that_is_not_suppressed_counts_in_any_format() {
    let (old, new) = (run("", 5, &["b"]), run("", 5, &["a", "b", "c"]));
    let hiding = |names| format!("[[suppress]]\nname = \"[{names}]\"");
    assert_eq!(
        against(&old, &new, &hiding("ac")).highest_new_severity(),
        None
    );
    let report = against(&old, &new, &hiding("a"));
    assert_eq!(report.highest_new_severity(), Some(Severity::Error));
    let json = serde_json::to_value(report.json()).unwrap();
    assert_eq!(json["baseline"]["new_findings"], serde_json::json!([1]));
    assert_eq!(json["baseline"]["step"]["outcome"], "unchanged");
    let results = &report.sarif()["runs"][0]["results"];
    let states = [0, 1].map(|at| &results[at]["baselineState"]);
    assert_eq!(states, ["unchanged", "new"]);
}

#[test]
fn a_busy_gpus_kernel_has_its_occupancy_its_grid_and_its_command() {
    let text = super::text_of(&run("H100", 9, &[]));
    for expected in [
        "`gemm<float>` has only 64 blocks for 132 multiprocessors",
        "theoretical occupancy 25%, limited by registers (128 a thread)",
        "--kernel-name gemm --launch-skip 1 --launch-count 1 ./train 'two words'\n",
    ] {
        assert!(text.contains(expected), "{expected} in {text}");
    }
}

#[test]
fn a_page_pairs_each_finding_with_its_own_picture_and_keeps_names_as_text() {
    let name = "</pre><script>alert(1)</script>&\u{1b}[31m";
    let mut trace = run(name, 9, &["hidden", name, "last"]);
    trace.run.command = vec![name.into()];
    let report = report(&trace, "[[suppress]]\nname = \"hidden\"");
    let page = report.html(false, &|topic| Some(format!("<svg>{topic:?}</svg>")));
    assert!(!page.contains("<script") && !page.contains('\u{1b}') && !page.contains("http:"));
    let section = |topic: Topic| {
        let picture = format!("<svg>{topic:?}</svg>");
        page.split("<section").find(|own| own.contains(&picture))
    };
    assert_eq!(section(Topic::Finding(0)), None);
    assert!(
        section(Topic::Finding(1))
            .unwrap()
            .contains("&lt;script&gt;alert(1)")
    );
    assert!(section(Topic::Finding(2)).unwrap().contains("`last`"));
    assert!(
        section(Topic::Step)
            .unwrap()
            .contains("title=\"step 11: 9.00 ms\"")
    );
}
