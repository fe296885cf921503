use super::*;
use anstream::adapter::strip_str;
use streamscope_trace::Memory;
use streamscope_trace::scenario::Scenario;

/// An upload, then kernels of these names and microseconds.
fn document(kernels: &[(&str, i64)]) -> Document {
    let mut s = Scenario::default();
    let (device, host) = (s.malloc(Memory::Device, 1 << 16), s.fresh_address(1 << 16));
    s.copy(device, host, 1 << 16);
    for &(name, microseconds) in kernels {
        s.work_ns = microseconds * 1000;
        s.kernel(s.legacy, name, &[]);
    }
    Document::new(&s.finish(), &Default::default(), false).unwrap()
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
    let mut new = document(&[("scale", 15), ("fused", 8)]);
    new.compare_with(document(&[("scale", 20), ("scale", 40), ("shift", 30)]));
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
