use super::*;
use anstream::adapter::strip_str;
use streamscope_trace::scenario::Scenario;
use streamscope_trace::{Memory, SliceKind, StreamKind};

/// An upload, then kernels of these names and microseconds.
fn trace(kernels: &[(&str, i64)]) -> Trace {
    let mut s = Scenario::default();
    let (device, host) = (s.malloc(Memory::Device, 1 << 16), s.fresh_address(1 << 16));
    s.copy(device, host, 1 << 16);
    for &(name, microseconds) in kernels {
        s.work_ns = microseconds * 1000;
        s.kernel(s.legacy, name, &[]);
    }
    s.finish()
}

fn document(kernels: &[(&str, i64)]) -> Document {
    Document::new(&trace(kernels), &Focus::default(), false).unwrap()
}

fn compare(old: &Trace, new: &Trace) -> Document {
    let [old, new] = [old, new].map(|trace| Run::new(trace, &Focus::default(), false).unwrap());
    new.compare_with(old)
}

const KERNELS: [(&str, i64); 3] = [("scale", 20), ("scale", 40), ("=sum(\"a\",\x1b[2Jb)", 5)];

#[test]
fn text() {
    insta::assert_snapshot!(strip_str(&text::render(&document(&KERNELS), false)));
}

#[test]
fn csv() {
    insta::assert_snapshot!(rows::csv(&document(&KERNELS)).unwrap());
}

#[test]
fn json_has_the_promised_kernel_fields() {
    let json = serde_json::to_value(document(&KERNELS)).unwrap();
    let kernel = &json["kernels"][0];
    assert_eq!(kernel["name"], "scale");
    assert_eq!([&kernel["count"], &kernel["total_ns"]], [2, 60_000]);
    assert_eq!(json["copies"][0]["pageable_share"], 1.0);
    assert_eq!(json["devices"][0]["busy_ns"], 75_000);
}

#[test]
fn a_baseline_shows_changed_new_and_gone_rows() {
    let old = trace(&[("scale", 20), ("scale", 40), ("shift", 30)]);
    let new = compare(&old, &trace(&[("scale", 15), ("fused", 8)]));
    insta::assert_snapshot!(strip_str(&text::render(&new, false)));
}

#[test]
fn only_names_that_a_spreadsheet_would_interpret_get_an_apostrophe() {
    for name in ["=1+1", " @x", "-x", "+x", "007", "1e5", "1/2"] {
        assert_eq!(rows::spreadsheet_text(name), format!("'{name}"));
    }
    for name in ["2d_conv", "step 1", "a=b", "e"] {
        assert_eq!(rows::spreadsheet_text(name), name);
    }
}

/// Steps of two kernels of 1 ms with a pause between, after `unused` streams were made.
fn stepped(steps: usize, unused: usize, pause_ns: i64) -> Trace {
    let mut s = Scenario::default();
    let streams = Vec::from_iter((0..=unused).map(|_| s.stream(StreamKind::NonBlocking)));
    s.work_ns = 1_000_000;
    for _ in 0..steps {
        let began_ns = s.now_ns;
        s.kernel(streams[unused], "first", &[]);
        s.now_ns += pause_ns;
        s.kernel(streams[unused], "second", &[]);
        s.sync_device();
        s.slice(SliceKind::Range, "step", began_ns..s.now_ns);
    }
    s.finish()
}

#[test]
fn a_baseline_is_compared_by_the_work_of_a_step_whatever_its_length_gaps_and_streams() {
    let document = compare(&stepped(10, 0, 0), &stepped(40, 3, 5_000_000));
    let json = serde_json::to_value(document).unwrap();
    for table in ["kernels", "device_ranges", "streams"] {
        for row in json[table].as_array().unwrap() {
            let compared = &row["compared"];
            assert_eq!(compared["change_ns"], 0, "{row}");
            assert_eq!(compared["count"], compared["baseline_count"], "{row}");
        }
    }
    assert_eq!(json["streams"][0]["name"], "stream 11");
    assert_eq!(json["device_ranges"][0]["compared"]["ns"], 2_000_000);
    let queued = &json["launch_delays"][0]["compared"];
    assert_eq!(queued["measure"], "median_ns");
    assert_eq!(queued["change_ns"], -998_999);
}
