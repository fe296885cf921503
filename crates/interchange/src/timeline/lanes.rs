//! Viewers drop or bend slices that overlap without nesting, so those move to further lanes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

#[derive(Default)]
pub struct Lanes {
    /// The ends of the slices open on lane 0, outermost first.
    open_ns: Vec<i64>,
    /// When each further lane is free. Nothing nests there.
    further: BinaryHeap<Reverse<(i64, usize)>>,
}

impl Lanes {
    /// For slices that come by start time, and may lie inside one another.
    pub fn place_nested(&mut self, start_ns: i64, end_ns: i64) -> usize {
        while self
            .open_ns
            .pop_if(|open_ns| *open_ns <= start_ns)
            .is_some()
        {}
        if self.open_ns.last().is_some_and(|&open_ns| open_ns < end_ns) {
            return self.place_further(start_ns, end_ns);
        }
        self.open_ns.push(end_ns);
        0
    }

    /// For slices that must not seem to be part of one another. They may come in any order.
    pub fn place_flat(&mut self, start_ns: i64, end_ns: i64) -> usize {
        self.open_ns.pop_if(|open_ns| *open_ns <= start_ns);
        if !self.open_ns.is_empty() {
            return self.place_further(start_ns, end_ns);
        }
        self.open_ns.push(end_ns);
        0
    }

    fn place_further(&mut self, start_ns: i64, end_ns: i64) -> usize {
        let lane = match self.further.peek() {
            Some(&Reverse((free_ns, lane))) if free_ns <= start_ns => {
                self.further.pop();
                lane
            }
            _ => self.further.len() + 1,
        };
        self.further.push(Reverse((end_ns, lane)));
        lane
    }
}
