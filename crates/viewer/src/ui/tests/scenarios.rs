use super::driver::User;
use crate::index::{Item, Topic};
use crate::scene::pin_button;
use egui::{Event, Key, pos2, vec2};
use streamscope_trace::scenario::{Scenario, reads, writes};
use streamscope_trace::{Capabilities, Memory, Slice, SliceKind, StreamKind, Timing, Trace};

/// Kernels `k0`, `k1`… of growing length, on streams 8, 9…
fn streams(count: i64) -> Scenario {
    let mut scenario = Scenario::default();
    for index in 0..count {
        let stream = scenario.stream(StreamKind::NonBlocking);
        scenario.work_ns = 10_000 * (index + 1);
        scenario.kernel(stream, &format!("k{index}"), &[]);
    }
    scenario
}

#[test]
fn lanes_reorder_pin_and_collapse() {
    let mut user = User::opens_trace(streams(3).finish());
    assert_eq!(
        user.lanes(),
        ["all streams", "stream 8", "stream 9", "stream 10", "main"]
    );

    let below_last = user.header_of("stream 10").center() + vec2(0.0, 15.0);
    user.drags(user.header_of("stream 8").center(), below_last);
    assert_eq!(
        user.lanes(),
        ["all streams", "stream 9", "stream 10", "stream 8", "main"]
    );

    user.clicks_at(pin_button(user.header_of("stream 10")).center());
    assert_eq!(
        user.lanes(),
        ["stream 10", "all streams", "stream 9", "stream 8", "main"]
    );

    let open = user.header_of("stream 9");
    user.clicks_at(open.center());
    assert!(user.header_of("stream 9").height() < open.height() / 1.5);
    user.clicks_at(user.header_of("all streams").center_top() - vec2(0.0, 8.0));
    assert_eq!(user.lanes(), ["stream 10", "main"]);
}

#[test]
fn a_finding_between_far_lanes_shows_both() {
    let mut scenario = streams(60);
    let buffer = scenario.malloc(Memory::Device, 64);
    let writer = scenario.kernel(1.into(), "write", &[writes(buffer, 64)]);
    let reader = scenario.kernel(60.into(), "read", &[reads(buffer, 64)]);
    let mut user = User::opens_trace(scenario.finish());
    let is_shown = |user: &User| {
        [writer, reader]
            .iter()
            .all(|&op| user.sees_all_of(Item::Op(op)))
    };
    assert!(is_shown(&user));
    user.clicks("View");
    user.clicks("Reset lanes");
    assert!(!is_shown(&user));
    user.clicks("error 1");
    assert!(is_shown(&user));
}

#[test]
fn a_dragged_range_has_statistics_that_sort_and_copy() {
    let mut user = User::opens_trace(streams(3).finish());
    let y = user.layout().ruler.center().y;
    let [from, to] = user.with_scene(|scene| [12_000, 30_000].map(|ns| pos2(scene.scale.x(ns), y)));
    user.drags(from, to);
    assert!(user.reads("18.0 µs, from 12 µs to 30 µs"));

    let totals = |text: String| {
        let rows = text.lines().skip(1).map(|line| line.split('\t').take(2));
        (rows.map(|cells| cells.collect::<Vec<_>>().join(" "))).collect::<Vec<_>>()
    };
    assert_eq!(totals(user.copies()), ["k2 18.0 µs", "k1 10.0 µs"]);
    user.clicks("Total");
    assert_eq!(totals(user.copies()), ["k1 10.0 µs", "k2 18.0 µs"]);
}

#[test]
fn the_view_zooms_at_the_pointer_pans_and_comes_home() {
    let mut user = User::opens_trace(streams(3).finish());
    user.presses(Key::Home);
    let (kernel, whole) = (user.op("k1"), user.rect_of(user.op("k1")));
    user.harness.hover_at(whole.left_center());
    user.harness.event(Event::Zoom(1.5));
    user.waits();
    user.presses(Key::W);
    let zoomed = user.rect_of(kernel);
    assert!((zoomed.left() - whole.left()).abs() < 0.5 && zoomed.width() > 1.5 * whole.width());

    user.drags(zoomed.center(), zoomed.center() + vec2(80.0, 0.0));
    assert!((user.rect_of(kernel).left() - zoomed.left() - 80.0).abs() < 0.5);
    user.presses(Key::Home);
    assert_eq!(user.rect_of(kernel), whole);
    user.presses(Key::F1);
    assert!(user.reads("Zoom at the pointer"));
}

#[test]
fn a_checked_trace_has_ranges_a_warning_and_untimed_nodes_side_by_side() {
    let mut scenario = Scenario::default();
    let accesses = [writes(0x1000, 4096)];
    let nodes = [("first", &accesses[..], &[][..]), ("second", &[], &[0])];
    scenario.launch_graph(scenario.legacy, 0.into(), &nodes);
    let mut trace = scenario.finish();
    trace.processes.raw[0].capabilities = Capabilities::CHECKED;
    for op in &mut trace.ops {
        (op.start_ns, op.end_ns, op.timing) = (0, 1000, Timing::Untimed);
    }
    let mut user = User::opens_trace(trace);
    let [first, second] = ["first", "second"].map(|name| user.rect_of(user.op(name)));
    assert_eq!(first.right_top(), second.left_top());
    user.clicks_at(first.center());
    assert!(user.reads("timings distorted") && user.reads("drawn at its call"));
    assert!(user.reads("4 KiB at 0x1000"));
    user.presses(Key::ArrowRight);
    assert_eq!(user.session().topic(), Some(Topic::Span(user.op("second"))));
}

#[test]
fn a_range_is_projected_onto_the_work_it_launched_and_ranks_come_in_order() {
    let of_rank = |rank| {
        let mut trace = streams(1).finish();
        trace.processes.raw[0].rank = Some(rank);
        trace.threads.raw[0].name = format!("main of {rank}");
        let name = trace.names.intern_ref("forward");
        trace.slices.push(Slice {
            parent: None,
            arguments: None,
            stack: None,
            forward: None,
            kind: SliceKind::Range,
            start_ns: 0,
            end_ns: 1000,
            name,
            domain: None,
            thread: 0.into(),
        });
        trace
    };
    let user = User::opens_trace(Trace::merge(vec![of_rank(1), of_rank(0)]));
    assert_eq!(
        user.lanes(),
        [
            "all streams",
            "stream 8",
            "main of 0",
            "all streams",
            "stream 8",
            "main of 1"
        ]
    );
    let [range, kernel] = [Item::Projection(0), user.op("k0")].map(|item| user.rect_of(item));
    assert_eq!(range.x_range(), kernel.x_range());
}

#[test]
fn a_slice_says_what_it_is_what_holds_it_and_its_arguments() {
    let mut scenario = streams(1);
    let (trace, thread) = (&mut scenario.trace, scenario.thread);
    let [step, add, name, shapes] =
        ["step", "aten::add", "shapes", "[[2, 3]]"].map(|text| trace.names.intern_ref(text));
    trace.add_slice(thread, SliceKind::Range, step, 0..9000);
    let operator = trace.add_slice(thread, SliceKind::Operator, add, 1000..8000);
    let value = streamscope_trace::Value::Json(shapes);
    trace.slices[operator].arguments =
        trace.add_arguments(&[streamscope_trace::Argument { name, value }]);
    let mut user = User::opens_trace(scenario.finish());
    let at = user.rect_of(Item::Range(operator)).center();
    user.clicks_at(at);
    assert!(user.reads("operator") && user.reads("step") && user.reads("shapes: [[2, 3]]"));
    assert!(!user.reads("NVTX"));
}

#[test]
fn an_empty_trace_opens_and_answers_every_key() {
    let mut user = User::opens_trace(Trace::default());
    for key in [
        Key::N,
        Key::F,
        Key::M,
        Key::W,
        Key::C,
        Key::ArrowLeft,
        Key::Home,
    ] {
        user.presses(key);
    }
    assert!(user.reads("0 calls, 0 stream operations"));
}

#[test]
fn an_import_is_not_said_to_be_free_of_hazards() {
    let mut scenario = streams(2);
    scenario.set_capabilities(streamscope_trace::Capabilities::IMPORTED);
    let user = User::opens_trace(scenario.finish());
    assert!(user.reads("hazards not checked") && !user.reads("no hazards"));
}

#[test]
fn the_window_does_not_open_on_a_note() {
    let mut scenario = streams(1);
    let event = scenario.event();
    scenario.wait(1.into(), event);
    let mut user = User::opens_trace(scenario.finish());
    assert!(!user.reads("or remove the wait"));
    user.clicks("note 1");
    assert!(user.reads("or remove the wait"));
}

#[test]
fn an_import_claims_no_kind_for_its_streams() {
    for (capabilities, is_stated) in [
        (Capabilities::RECORDED, true),
        (Capabilities::IMPORTED, false),
    ] {
        let mut scenario = streams(1);
        scenario.set_capabilities(capabilities);
        let timeline = crate::index::Timeline::new(&scenario.finish());
        let mut notes = timeline.lanes.iter().map(|lane| &lane.note);
        assert_eq!(notes.any(|note| note.contains("non-blocking")), is_stated);
    }
}
