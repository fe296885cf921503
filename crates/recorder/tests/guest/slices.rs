//! The slices that the frameworks' hooks record.

use crate::interpreters::{pythons, record};
use crate::recording::{Recording, output_of};
use std::cmp::Reverse;
use std::path::PathBuf;
use std::process::Command;
use streamscope_format::{Record, Sequence, SliceKind, Value, settings};

struct Slice {
    start_ns: i64,
    end_ns: i64,
    /// Its kind, name and shapes, and the line of the program at which it began.
    label: String,
    sequence: Option<Sequence>,
}

fn slices(recording: &Recording) -> Vec<Slice> {
    let (mut slices, mut open) = (Vec::<Slice>::new(), std::collections::HashMap::new());
    for record in &recording.records {
        match *record {
            Record::RangeBegin {
                key,
                name,
                time_ns,
                kind,
                ref arguments,
                stack,
                sequence,
                ..
            } => {
                let mut label = format!("{kind:?} {}", recording.text(name));
                for argument in arguments {
                    if let Value::Json(shapes) = argument.value {
                        label += &format!(" {}", recording.text(shapes));
                    }
                }
                if let Some(outermost) = recording.python_stack(stack).last() {
                    label += &format!(" at {}", outermost.rsplit(':').nth(1).unwrap());
                }
                assert_eq!(open.insert(key, slices.len()), None);
                slices.push(Slice {
                    start_ns: time_ns,
                    end_ns: i64::MAX,
                    label,
                    sequence,
                });
            }
            Record::RangeEnd { key, time_ns, .. } => {
                slices[open.remove(&key).unwrap()].end_ns = time_ns
            }
            _ => {}
        }
    }
    assert!(open.is_empty());
    slices.sort_by_key(|slice| (slice.start_ns, Reverse(slice.end_ns)));
    slices
}

/// A line for each slice, indented by its depth.
fn outline(slices: &[Slice]) -> String {
    let mut ends = Vec::new();
    let lines = slices.iter().map(|slice| {
        ends.retain(|&end_ns| end_ns >= slice.end_ns);
        ends.push(slice.end_ns);
        format!("{}{}\n", "  ".repeat(ends.len() - 1), slice.label)
    });
    lines.collect()
}

fn python_with_frameworks() -> PathBuf {
    std::env::var_os("TEST_FRAMEWORKS_PYTHON").unwrap().into()
}

#[test]
fn modules_compilers_and_collections_are_heard_and_cannot_tell() {
    let expected = "\
Module Module
Module Net
  Module Net.body
    Module Net.body.first
Module Module
Module Module
  Module Net.body
Module Net#2
Module Net
  Module Net.other
Compilation CuPy compile at 46
Compilation Triton compile at 47
GarbageCollection garbage collection, generation 1 at 48
";
    let misfit = "this version of triton.runtime.autotuner is not understood: `Triton autotune` \
        slices are not recorded";
    let hidden = "Python 3.11 hides the calls: `Triton compile` slices are not recorded";
    for python in pythons() {
        let recording = record(&python, "functions.py", &[]);
        let (mut expected, mut notices) = (expected.to_owned(), vec![misfit]);
        if output_of(Command::new(&python).arg("-V")).contains(" 3.11.") {
            expected = expected.replace("Compilation Triton compile at 47\n", "");
            notices.push(hidden);
        }
        assert_eq!(outline(&slices(&recording)), expected, "{python:?}");
        assert_eq!(recording.limitations(), notices, "{python:?}");
    }
}

#[test]
fn nothing_is_hooked_in_a_light_recording_or_a_check() {
    for setting in [(settings::LIGHT, "1"), (settings::MODE, "check")] {
        let recording = record(&pythons()[0], "functions.py", &[setting]);
        assert_eq!(outline(&slices(&recording)), "");
    }
}

#[test]
#[ignore = "needs PyTorch in TEST_FRAMEWORKS_PYTHON"]
fn pytorch_is_heard_whichever_starts_first() {
    for variables in [&[][..], &[("CUDA_FIRST", "1")]] {
        let recording = record(&python_with_frameworks(), "real_torch.py", variables);
        let slices = slices(&recording);
        let outline = outline(&slices);
        let mut rest = &outline[outline.find("Range step").expect(&outline)..];
        for line in [
            "  DataLoading iter(DataLoader) at 31",
            "  DataLoading enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__ at 31",
            "  Module Sequential",
            "    Module Sequential.0",
            "      Operator aten::linear [[2,3],[5,3],[5]] at 32",
            "    Module Sequential.1",
            "  Operator AddmmBackward0",
            "  OptimizerStep Optimizer.step#SGD.step at 34",
            "  Operator aten::neg [[1,2,3,4,5,6]] at 35",
            "  Module TransformerEncoderLayer",
            "    Operator aten::_transformer_encoder_layer_fwd ",
            "    Compilation torch.compile at 41",
        ] {
            rest = rest.split_once(&format!("\n{line}")).expect(line).1;
        }
        assert!(
            !outline.contains("aten::addmm"),
            "it is nested, and launches nothing"
        );
        assert_eq!(recording.limitations(), [""; 0]);

        let sequence = |name: &str| {
            let step = slices
                .iter()
                .skip_while(|slice| !slice.label.starts_with("Range step"));
            let mut named = step.filter(|slice| {
                slice
                    .label
                    .starts_with(&format!("{:?} {name}", SliceKind::Operator))
            });
            named.next().unwrap().sequence.unwrap()
        };
        let backward = Sequence {
            is_backward: true,
            ..sequence("aten::relu")
        };
        assert_eq!(sequence("ReluBackward0"), backward);
    }
}

#[test]
#[ignore = "needs JAX in TEST_FRAMEWORKS_PYTHON"]
fn jax_is_heard_when_it_compiles_and_not_when_it_runs() {
    let recording = record(&python_with_frameworks(), "real_jax.py", &[]);
    let outline = outline(&slices(&recording));
    let once = "Compilation JAX trace at 9\nCompilation JAX lower at 9\nCompilation XLA compile and autotune at 9\n";
    assert!(
        outline.ends_with(&once.repeat(2)) && !outline.contains(&once.repeat(3)),
        "{outline}"
    );
    assert_eq!(recording.limitations(), [""; 0]);
}
