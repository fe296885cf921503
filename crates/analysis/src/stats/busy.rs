//! When at least one of many spans was running.

use std::ops::Range;

/// A running sum for each span would add half again to the memory of a long trace.
const SPANS_PER_SUM: usize = 16;

pub(crate) struct BusyTime {
    /// Sorted, with a gap between any two.
    spans: Vec<Range<i64>>,
    /// The length of all spans before every `SPANS_PER_SUM`th.
    sums_ns: Vec<i64>,
}

fn length(spans: &[Range<i64>]) -> i64 {
    spans.iter().map(|span| span.end - span.start).sum()
}

impl BusyTime {
    pub fn new(mut spans: Vec<Range<i64>>) -> Self {
        spans.sort_unstable_by_key(|span| span.start);
        spans.dedup_by(|later, earlier| {
            let touches = later.start <= earlier.end;
            if touches {
                earlier.end = earlier.end.max(later.end);
            }
            touches
        });
        spans.shrink_to_fit();
        let mut sums_ns = vec![0];
        for chunk in spans.chunks_exact(SPANS_PER_SUM) {
            sums_ns.push(sums_ns[sums_ns.len() - 1] + length(chunk));
        }
        Self { spans, sums_ns }
    }

    pub fn union(mut self, other: Self) -> Self {
        self.spans.extend(other.spans);
        Self::new(self.spans)
    }

    /// From the first start to the last end.
    pub fn extent(&self) -> Option<Range<i64>> {
        Some(self.spans.first()?.start..self.spans.last()?.end)
    }

    pub fn total_ns(&self) -> i64 {
        self.before(i64::MAX)
    }

    pub fn within(&self, period: Range<i64>) -> i64 {
        self.before(period.end) - self.before(period.start)
    }

    /// The spans, cut to `period`.
    pub fn spans_in(&self, period: Range<i64>) -> impl Iterator<Item = Range<i64>> {
        let rest = &self.spans[self.spans.partition_point(|span| span.end <= period.start)..];
        let inside = rest.iter().take_while(move |span| span.start < period.end);
        inside.map(move |span| span.start.max(period.start)..span.end.min(period.end))
    }

    fn before(&self, time_ns: i64) -> i64 {
        let ended = self.spans.partition_point(|span| span.end <= time_ns);
        let chunk = ended / SPANS_PER_SUM;
        let running = self.spans.get(ended).filter(|span| span.start < time_ns);
        self.sums_ns[chunk]
            + length(&self.spans[chunk * SPANS_PER_SUM..ended])
            + running.map_or(0, |span| time_ns - span.start)
    }
}
