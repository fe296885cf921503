//! Slices, counters and samples, and the stacks that they hold.

use crate::invariants;
use crate::recording::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use streamscope_trace::scenario::Scenario;
use streamscope_trace::{self as model, Slice, Trace};

/// A step with two equal operators in it, a counter, and a sample of a callback from C into Python.
fn training() -> Vec<u8> {
    let mut r = Recording::new();
    let [step, add, shapes, two_by_three, scale, bytes] =
        ["step", "aten::add", "shapes", "[[2,3]]", "scale", "bytes"].map(|text| r.string(text));
    let argument = |name, value| Argument { name, value };
    let of_add = vec![
        argument(shapes, Value::Json(two_by_three)),
        argument(scale, Value::Real(0.5)),
    ];
    let begin = |r: &mut Recording, key, name, kind, arguments| {
        let (domain, time_ns) = (0, r.tick());
        r.push(Record::RangeBegin {
            key,
            name,
            domain,
            time_ns,
            kind,
            arguments,
            stack: 0,
            sequence: None,
        });
    };
    let end = |r: &mut Recording, key, arguments| {
        let time_ns = r.tick();
        r.push(Record::RangeEnd {
            key,
            time_ns,
            arguments,
        });
    };
    begin(
        &mut r,
        1,
        step,
        SliceKind::Range,
        vec![argument(step, Value::Integer(-7))],
    );
    for _ in 0..2 {
        begin(&mut r, 2, add, SliceKind::Operator, of_add.clone());
        end(&mut r, 2, Vec::new());
    }
    end(&mut r, 1, vec![argument(scale, Value::Text(bytes))]);

    let (name, value, time_ns) = (bytes, 4096.0, r.tick());
    r.push(Record::Counter {
        name,
        value,
        time_ns,
    });

    let library = "/usr/lib/libsolver.so";
    r.push(Record::Module {
        id: 1,
        path: library.into(),
        build_id: vec![1],
    });
    let mut python = |function, line| Frame::Python {
        function: r.string(function),
        file: r.string("train.py"),
        line,
    };
    let native = |address| Frame::Native { module: 1, address };
    let frames = [
        python("main", 9),
        native(0x10),
        python("objective", 4),
        native(0x20),
    ];
    for (frame, id) in frames.into_iter().zip(1..) {
        r.push(Record::Stack {
            id,
            caller: id - 1,
            frame,
        });
    }
    let time_ns = r.tick();
    r.push(Record::Sample {
        thread: 2,
        stack: 4,
        state: ThreadState::Asleep,
        time_ns,
        holds_gil: false,
    });
    r.push(Record::Thread {
        id: 2,
        os_id: 101,
        name: "loader".into(),
    });

    let solve = Symbol {
        function: "solve".into(),
        file: String::new(),
        line: 0,
    };
    let symbols = Record::Symbols {
        path: library.into(),
        build_id: vec![1],
        addresses: vec![AddressSymbols {
            address: 0x10,
            frames: vec![solve],
        }],
    };
    file([r.exit().framed(1), launcher([symbols])].concat())
}

/// Each row of the last process, in words that depend on no id.
fn describe(trace: &Trace) -> Vec<String> {
    let last = trace.processes.last_key();
    let is_last = |thread: model::ThreadId| Some(trace.threads[thread].process) == last;
    let mut rows = Vec::new();
    for (id, slice) in trace
        .slices
        .iter_enumerated()
        .filter(|(_, s)| is_last(s.thread))
    {
        let arguments = trace.arguments_of(id).iter().map(|argument| {
            let value = match argument.value {
                model::Value::Text(text) | model::Value::Json(text) => trace.name(text).into(),
                number => format!("{number:?}"),
            };
            format!(" {}={value}", trace.name(argument.name))
        });
        let Slice {
            kind,
            start_ns,
            end_ns,
            ..
        } = slice;
        let parent = slice
            .parent
            .map_or("-", |id| trace.name(trace.slices[id].name));
        let (name, arguments) = (trace.name(slice.name), arguments.collect::<String>());
        rows.push(format!(
            "{start_ns}..{end_ns} {kind:?} {parent}/{name}{arguments}"
        ));
    }
    for reading in trace.counters.iter().filter(|r| Some(r.process) == last) {
        let name = trace.name(reading.name);
        rows.push(format!("{} {name}={}", reading.time_ns, reading.value));
    }
    for sample in trace.samples.iter().filter(|sample| is_last(sample.thread)) {
        let frames = trace.stacks.frames(sample.stack);
        let frames = Vec::from_iter(frames.map(|f| trace.name(f.function))).join(" < ");
        let (thread, state) = (&trace.threads[sample.thread].name, sample.state);
        rows.push(format!("{} {thread} {state:?} {frames}", sample.time_ns));
    }
    rows
}

#[test]
fn tracks_load_and_come_through_a_merge() {
    let trace = load(&training());
    let expected = [
        "0..500 Range -/step step=Integer(-7) scale=bytes",
        "100..200 Operator step/aten::add shapes=[[2,3]] scale=Real(Real(0.5))",
        "300..400 Operator step/aten::add shapes=[[2,3]] scale=Real(Real(0.5))",
        "600 bytes=4096",
        "700 loader Asleep libsolver.so+0x20 < objective < solve < main",
    ];
    assert_eq!(describe(&trace), expected);
    assert_eq!(trace.slices.raw[1].arguments, trace.slices.raw[2].arguments);
    assert_eq!(trace.end_ns(), 700);

    let mut other = Scenario::default();
    other.trace.run.unix_ns = trace.run.unix_ns;
    other.kernel(other.legacy, "takes the first ids", &[]);
    other.slice(SliceKind::Range, "around it all", 0..1000);
    let merged = Trace::merge(vec![other.finish(), trace]);
    invariants::check(&merged);
    assert_eq!(describe(&merged), expected);
}

#[test]
fn in_a_mixed_stack_the_site_is_the_innermost_frame_of_the_users_in_either_language() {
    let bytes = training();
    let trace = load(&bytes);
    let stack = trace.samples[0].stack;
    let languages = trace.stacks.frames(stack).map(|frame| frame.is_python);
    assert!(languages.eq([false, true, false, true]));
    assert_eq!(trace.stacks.site(stack).map(|frame| frame.line), Some(4));

    let survey = streamscope_trace::load::TraceFile::parse(&bytes)
        .unwrap()
        .survey();
    assert!(survey.python["train.py"].iter().eq(&[4, 9]));
    assert!(survey.native.values().flatten().eq(&[0x10, 0x20]));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_parent_is_the_last_begun_of_the_slices_that_hold_its_child(
        spans in prop::collection::vec((0..2usize, 0..30i64, 0..20i64), 0..40),
    ) {
        let mut s = Scenario::default();
        let threads = [s.thread, s.new_thread("other")];
        for (thread, start_ns, length_ns) in spans {
            s.thread = threads[thread];
            s.slice(SliceKind::Range, "slice", start_ns..start_ns + length_ns);
        }
        let slices = s.finish().slices;
        for (id, inner) in slices.iter_enumerated() {
            let holds = |outer: &Slice| {
                outer.thread == inner.thread
                    && outer.start_ns < outer.end_ns
                    && outer.start_ns <= inner.start_ns
                    && inner.end_ns <= outer.end_ns
            };
            prop_assert_eq!(inner.parent, slices[..id].rposition(holds));
        }
    }
}
