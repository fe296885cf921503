//! Other tools' viewers drop or bend slices that overlap without nesting, so those move to further lanes.

use streamscope_trace::rows::Rows;

/// The lanes of one thread or stream. Only one of its two ways to place is used.
#[derive(Default)]
pub struct Lanes {
    /// The ends of the nested slices that are open on lane 0, outermost first.
    open_ns: Vec<i64>,
    flat: Rows,
}

impl Lanes {
    /// For slices that come by start time, and may lie inside one another.
    pub fn place_nested(&mut self, start_ns: i64, end_ns: i64) -> usize {
        let open = &mut self.open_ns;
        open.truncate(open.partition_point(|&open_ns| open_ns > start_ns));
        if open.last().is_some_and(|&open_ns| open_ns < end_ns) {
            return 1 + self.flat.place(start_ns, end_ns);
        }
        open.push(end_ns);
        0
    }

    /// For slices that must not seem to be part of one another. They may come in any order.
    pub fn place_flat(&mut self, start_ns: i64, end_ns: i64) -> usize {
        self.flat.place(start_ns, end_ns)
    }
}
