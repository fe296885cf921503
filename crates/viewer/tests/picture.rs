//! Pictures, as `export` asks for them.

use resvg::tiny_skia::Pixmap;
use resvg::usvg::roxmltree::Document;
use streamscope_analysis::analyse;
use streamscope_trace::scenario::{Scenario, reads, writes};
use streamscope_trace::{Memory, StreamKind, Trace};
use streamscope_viewer::picture::{Options, Scope, Theme, png, svg};

fn race(writer: &str) -> Trace {
    let mut scenario = Scenario::default();
    let buffer = scenario.malloc(Memory::Device, 64);
    let [a, b] = [(); 2].map(|()| scenario.stream(StreamKind::NonBlocking));
    scenario.kernel(a, writer, &[writes(buffer, 64)]);
    scenario.kernel(b, "consume", &[reads(buffer, 64)]);
    scenario.finish()
}

fn draw(trace: &Trace, scope: Scope) -> Result<String, String> {
    let options = Options {
        scope,
        ..Options::default()
    };
    svg(trace, &analyse(trace), &options).map_err(|error| error.to_string())
}

fn texts(svg: &str) -> Vec<String> {
    let document = Document::parse(svg).unwrap();
    let nodes = document
        .descendants()
        .filter(|node| node.has_tag_name("text"));
    nodes.filter_map(|node| Some(node.text()?.into())).collect()
}

#[test]
fn a_picture_of_a_finding_explains_it_and_dashes_the_missing_edge() {
    let svg = draw(&race("produce"), Scope::Finding(0)).unwrap();
    let texts = texts(&svg);
    for start in [
        "error[unordered-access]",
        "scenario.cu:3",
        "fix: ",
        "stream 9",
        "consume",
    ] {
        assert!(texts.iter().any(|text| text.starts_with(start)), "{start}");
    }
    assert_eq!(svg.matches("stroke-dasharray").count(), 1);
}

#[test]
fn names_stay_text() {
    let svg = draw(&race("<b>&\x1b\u{ffff}"), Scope::Finding(0)).unwrap();
    assert!(texts(&svg).contains(&"<b>&\\u{1b}\u{fffd}".into()));
}

#[test]
fn a_time_range_leaves_out_the_rest() {
    let texts = texts(&draw(&race("produce"), Scope::Time(12_500..i64::MAX)).unwrap());
    assert!(texts.contains(&"consume".into()) && !texts.contains(&"produce".into()));
}

#[test]
fn a_finding_shows_in_a_run_a_billion_times_its_length() {
    let mut trace = race("produce");
    trace.calls.raw[2].end_ns = 10_000_000_000_000;
    assert!(texts(&draw(&trace, Scope::Whole).unwrap()).contains(&"error 1".into()));
}

#[test]
fn the_size_follows_the_pixels_not_the_spans() {
    let mut scenario = Scenario::default();
    for _ in 0..50_000 {
        scenario.at_line(1).kernel(0.into(), "step", &[]);
    }
    assert!(draw(&scenario.finish(), Scope::Whole).unwrap().len() < 100_000);
}

#[test]
fn a_png_has_the_width_the_theme_and_its_text() {
    let trace = race("produce");
    let options = Options {
        width: 600,
        theme: Theme::Dark,
        scope: Scope::Finding(0),
    };
    let image = Pixmap::decode_png(&png(&trace, &analyse(&trace), &options).unwrap()).unwrap();
    assert_eq!(image.width(), 600);
    assert!(image.pixels().iter().all(|pixel| pixel.is_opaque()));
    assert!(image.pixels()[0].red() < 32);
    let heading = &image.pixels()[600 * 10..600 * 28];
    assert!(heading.iter().filter(|pixel| pixel.red() > 160).count() > 300);
}

#[test]
fn what_cannot_be_drawn_is_refused_with_its_cause() {
    let trace = race("produce");
    let refusal = |scope| draw(&trace, scope).unwrap_err();
    assert_eq!(
        refusal(Scope::Finding(1)),
        "there is no finding 2: the trace has 1"
    );
    assert_eq!(
        refusal(Scope::Time(5..5)),
        "the time range must end after it starts"
    );
    assert!(refusal(Scope::Time(1 << 40..1 << 41)).ends_with("which ends at 13.0 µs"));
    let narrow = Options {
        width: 10,
        ..Options::default()
    };
    let error = svg(&trace, &analyse(&trace), &narrow).unwrap_err();
    assert_eq!(
        error.to_string(),
        "a picture is 480 to 16384 pixels wide, not 10"
    );
}
