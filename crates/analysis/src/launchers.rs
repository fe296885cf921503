//! The operator and the module that each operation was launched by.

use streamscope_trace::{OpId, SliceId, SliceKind, Table, ThreadId, Trace};

/// What a thread was in at some moment.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Launcher {
    /// The innermost.
    pub operator: Option<SliceId>,
    /// The innermost or, in a backward pass, that of the forward operator.
    pub module: Option<SliceId>,
    /// In a backward pass, the operator whose gradient is computed. Its stack is the forward line.
    pub forward: Option<SliceId>,
}

/// Finds the [`Launcher`] of anything. The default finds none.
#[derive(Debug, Clone, Default)]
pub struct Launchers {
    /// For each operator and module, what holds just inside it.
    inside: Table<SliceId, Launcher>,
    /// Each time from which a thread has another innermost operator or module.
    changes: Table<ThreadId, Vec<(i64, Option<SliceId>)>>,
    /// The operator or module that each began in.
    outer: Table<SliceId, Option<SliceId>>,
}

pub(crate) fn is_operator_or_module(kind: SliceKind) -> bool {
    matches!(kind, SliceKind::Operator | SliceKind::Module)
}

impl Launchers {
    pub fn of(trace: &Trace) -> Self {
        let slices = trace.slices.iter_enumerated();
        let mut slices = (slices.filter(|(_, slice)| is_operator_or_module(slice.kind))).peekable();
        if slices.peek().is_none() {
            return Self::default();
        }
        let mut all = Self {
            inside: vec![Launcher::default(); trace.slices.len()].into(),
            changes: vec![Vec::new(); trace.threads.len()].into(),
            outer: vec![None; trace.slices.len()].into(),
        };
        for (id, slice) in slices {
            let outer = all.leave_until(trace, slice.thread, slice.start_ns);
            let around = outer.map_or_else(Launcher::default, |outer| all.inside[outer]);
            all.inside[id] = match (slice.kind, slice.forward) {
                (SliceKind::Module, _) => Launcher {
                    module: Some(id),
                    forward: None,
                    ..around
                },
                (_, None) => Launcher {
                    operator: Some(id),
                    ..around
                },
                (_, Some(forward)) => Launcher {
                    operator: Some(id),
                    module: all.inside[forward].module,
                    forward: Some(forward),
                },
            };
            all.outer[id] = outer;
            all.changes[slice.thread].push((slice.start_ns, Some(id)));
        }
        for thread in trace.threads.keys() {
            all.leave_until(trace, thread, i64::MAX);
        }
        all
    }

    /// Gives the innermost that is still open. In a file that rounds its times, a slice can
    /// outlast the one around it.
    fn leave_until(&mut self, trace: &Trace, thread: ThreadId, time_ns: i64) -> Option<SliceId> {
        let changes = &mut self.changes[thread];
        loop {
            let (since_ns, innermost) = *changes.last()?;
            let end_ns = trace.slices[innermost?].end_ns;
            if end_ns > time_ns {
                return innermost;
            }
            changes.push((end_ns.max(since_ns), self.outer[innermost?]));
        }
    }

    pub fn at(&self, thread: ThreadId, time_ns: i64) -> Launcher {
        let innermost = self.changes.get(thread).and_then(|changes| {
            let past = changes.partition_point(|change| change.0 <= time_ns);
            changes[..past].last()?.1
        });
        innermost.map_or_else(Launcher::default, |slice| self.inside[slice])
    }

    /// A graph's nodes have that of the graph's launch.
    pub fn of_op(&self, trace: &Trace, op: OpId) -> Launcher {
        let call = trace.ops[op].call.map(|call| &trace.calls[call]);
        call.map_or_else(Launcher::default, |call| {
            self.at(call.thread, call.start_ns)
        })
    }

    /// What an operator or a module began in.
    pub fn around(&self, slice: SliceId) -> Launcher {
        let outer = self.outer.get(slice).copied().flatten();
        outer.map_or_else(Launcher::default, |outer| self.inside[outer])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use streamscope_trace::scenario::Scenario;

    proptest! {
        #![proptest_config(crate::seeded(200))]

        #[test]
        fn the_operator_is_the_open_one_that_began_last(
            spans in prop::collection::vec((0..30i64, 0..12i64, any::<bool>()), 0..12),
        ) {
            let mut s = Scenario::default();
            for (start_ns, length_ns, is_operator) in spans {
                let kind = if is_operator { SliceKind::Operator } else { SliceKind::Range };
                s.slice(kind, "slice", start_ns..start_ns + length_ns);
            }
            let (thread, trace) = (s.thread, s.finish());
            let launchers = Launchers::of(&trace);
            for time_ns in 0..45 {
                let expected = trace.slices.iter_enumerated().rfind(|(_, slice)| {
                    slice.kind == SliceKind::Operator && (slice.start_ns..slice.end_ns).contains(&time_ns)
                });
                prop_assert_eq!(launchers.at(thread, time_ns).operator, expected.map(|(id, _)| id));
            }
        }
    }
}
