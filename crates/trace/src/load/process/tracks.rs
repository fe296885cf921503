//! Slices, counters and samples.

use super::ProcessLoader;
use super::autograd::ForwardOperators;
use crate::*;
use rustc_hash::FxHashMap;
use streamscope_format::{self as wire, Record};

/// The slices that later records may refer to.
#[derive(Default)]
pub struct OpenSlices {
    /// For each key, those that have begun and not ended, outermost first.
    by_key: FxHashMap<u64, Vec<SliceId>>,
    forward: ForwardOperators,
}

impl OpenSlices {
    /// Gives a backward operator's forward one.
    fn tie(&mut self, slice: SliceId, sequence: wire::Sequence) -> Option<SliceId> {
        if sequence.is_backward {
            return self.forward.maker_of(sequence.thread, sequence.number);
        }
        self.forward.add(sequence.thread, sequence.number, slice);
        None
    }

    fn end(&mut self, key: u64) -> Option<SliceId> {
        let open = self.by_key.get_mut(&key)?;
        let slice = open.pop();
        if open.is_empty() {
            self.by_key.remove(&key);
        }
        slice
    }

    pub fn finish(&self, trace: &mut Trace, end_ns: i64) {
        for &id in self.by_key.values().flatten() {
            let slice = &mut trace.slices[id];
            slice.end_ns = end_ns.max(slice.start_ns);
        }
    }
}

impl ProcessLoader<'_> {
    pub(super) fn add_to_track(
        &mut self,
        trace: &mut Builder,
        thread: u32,
        time_ns: i64,
        record: &Record,
    ) {
        match *record {
            Record::RangeBegin {
                time_ns,
                name,
                domain,
                ref arguments,
                ..
            }
            | Record::Mark {
                time_ns,
                name,
                domain,
                ref arguments,
                ..
            } => {
                let name = self.definitions.name(trace, name);
                let thread = self.definitions.thread(trace, thread).id;
                let time_ns = self.clock.at(time_ns);
                let id = trace.add_slice(thread, SliceKind::Range, name, time_ns..time_ns);
                trace.slices[id].domain = self.definitions.known_name(domain);
                self.add_arguments(trace, id, arguments);
                if let Record::RangeBegin {
                    key,
                    kind,
                    stack,
                    sequence,
                    ..
                } = *record
                {
                    let slice = &mut trace.slices[id];
                    (slice.kind, slice.stack) = (kind, self.definitions.stack(stack));
                    slice.forward =
                        sequence.and_then(|sequence| self.open_slices.tie(id, sequence));
                    self.open_slices.by_key.entry(key).or_default().push(id);
                }
            }
            Record::RangeEnd {
                key,
                time_ns,
                ref arguments,
            } => {
                if let Some(id) = self.open_slices.end(key) {
                    let slice = &mut trace.slices[id];
                    slice.end_ns = self.clock.at(time_ns).max(slice.start_ns);
                    self.add_arguments(trace, id, arguments);
                }
            }
            Record::Counter { name, value, .. } => {
                let (process, name) = (self.id, self.definitions.name(trace, name));
                trace.counters.push(Reading {
                    time_ns,
                    process,
                    name,
                    value,
                });
            }
            Record::Sample {
                thread,
                stack,
                state,
                holds_gil,
                ..
            } => {
                let thread = self.definitions.thread(trace, thread).id;
                let stack = self.definitions.stack(stack);
                trace.samples.push(Sample {
                    time_ns,
                    thread,
                    stack,
                    state,
                    holds_gil,
                });
            }
            _ => {}
        }
    }

    fn add_arguments(&self, trace: &mut Builder, slice: SliceId, more: &[wire::Argument]) {
        let text = |id| self.definitions.known_name(id);
        let mut arguments = trace.arguments_of(slice).to_vec();
        arguments.extend(more.iter().map(|argument| Argument {
            name: self.definitions.name(trace, argument.name),
            value: match argument.value {
                wire::Value::Null => Value::Null,
                wire::Value::Integer(number) => Value::Integer(number),
                wire::Value::Real(number) => Value::Real(Real(number)),
                wire::Value::Text(id) => text(id).map_or(Value::Null, Value::Text),
                wire::Value::Json(id) => text(id).map_or(Value::Null, Value::Json),
            },
        }));
        trace.slices[slice].arguments = trace.add_arguments(&arguments);
    }
}
