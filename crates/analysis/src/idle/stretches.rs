//! The ledger over time: what a GPU did from when to when, and for idle time the line to blame.

use super::lines::Lines;
use super::{Idle, Use};
use std::ops::Range;
use streamscope_trace::{OpId, StackId, ThreadId, Trace};

/// An unbroken time with one use.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stretch {
    pub start_ns: i64,
    pub end_ns: i64,
    pub used: Use,
    /// The thread that kept the GPU idle.
    pub thread: Option<ThreadId>,
    /// Where that thread was for longest.
    pub stack: Option<StackId>,
    /// The part of `stack` that ends in the line to change.
    pub line: Option<StackId>,
}

impl Stretch {
    fn length_ns(&self) -> i64 {
        self.end_ns - self.start_ns
    }
}

/// The stretches of one device, while the ledger is swept.
pub struct Stretches {
    /// A shorter part is joined to its short neighbours, and the longest of them speaks for all.
    least_ns: i64,
    all: Vec<Stretch>,
    /// The length of the part that speaks for the last stretch.
    longest_ns: i64,
}

impl Stretches {
    pub fn new(least_ns: i64) -> Self {
        Self {
            least_ns,
            all: Vec::new(),
            longest_ns: 0,
        }
    }

    pub fn add(&mut self, used: Use, span: Range<i64>, place: Option<(ThreadId, Option<StackId>)>) {
        let part = Stretch {
            start_ns: span.start,
            end_ns: span.end,
            used,
            thread: place.map(|(thread, _)| thread),
            stack: place.and_then(|(_, stack)| stack),
            line: None,
        };
        let least_ns = self.least_ns;
        self.push(part, |last| {
            let has_many_lines = used == Use::Idle(Idle::LaunchBound);
            last.length_ns().max(part.length_ns()) < least_ns
                || last.used == used && (has_many_lines || last.stack == part.stack)
        });
    }

    fn push(&mut self, part: Stretch, goes_on: impl Fn(&Stretch) -> bool) {
        match self.all.last_mut() {
            _ if part.length_ns() <= 0 => {}
            Some(last) if last.end_ns == part.start_ns && goes_on(last) => {
                if part.length_ns() > self.longest_ns {
                    self.longest_ns = part.length_ns();
                    let start_ns = last.start_ns;
                    *last = Stretch { start_ns, ..part };
                }
                last.end_ns = part.end_ns;
            }
            _ => {
                self.longest_ns = part.length_ns();
                self.all.push(part);
            }
        }
    }

    /// Charges each to a line, as opportunities are, and joins neighbours that one fix would mend.
    pub fn finish(self, trace: &Trace, ops: &[OpId]) -> Vec<Stretch> {
        let mut lines = Lines::new(&trace.stacks);
        for call in ops.iter().filter_map(|&op| trace.ops[op].call) {
            lines.add_launch(trace.calls[call].stack);
        }
        let (mut joined, mut last_path) = (Self::new(0), None);
        for stretch in self.all {
            let is_by_line = matches!(
                stretch.used,
                Use::Idle(Idle::HostCode | Idle::HostWait | Idle::Stall(_))
            );
            let charged = lines.charged(stretch.stack);
            let path = charged.filter(|_| is_by_line).map(|(path, _)| path);
            let line = match stretch.used {
                Use::Idle(Idle::Stall(_)) => stretch.stack,
                _ => charged.map(|(_, line)| line),
            };
            joined.push(Stretch { line, ..stretch }, |last| {
                last.used == stretch.used && last_path == path
            });
            last_path = path;
        }
        joined.all.shrink_to_fit();
        joined.all
    }
}
