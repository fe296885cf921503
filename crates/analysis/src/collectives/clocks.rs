//! Lines up the clocks of hosts by the collectives that they share, which end together.

use super::{Collectives, Kind, Meeting, Part};
use std::ops::Range;
use streamscope_trace::{Alignment, HostId, Table, Trace};

/// With fewer collectives than this, no drift is looked for.
const FEWEST_FOR_DRIFT: usize = 30;
/// More than this is no drift of a clock: NTP slews by half of it at most.
const MOST_DRIFT: f64 = 1e-3;

/// What is added to a host's times.
#[derive(Clone, Copy, Default)]
struct Correction {
    middle_ns: i64,
    shift_ns: i64,
    drift: f64,
}

/// One collective on a host whose clock is in question, and on one whose clock is settled.
#[derive(Clone)]
struct Pair {
    own: Range<i64>,
    settled: Range<i64>,
    settled_error_ns: i64,
}

impl Correction {
    fn apply(self, time_ns: i64) -> i64 {
        let drifted_ns = (time_ns.saturating_sub(self.middle_ns) as f64 * self.drift) as i64;
        time_ns.saturating_add(self.shift_ns + drifted_ns)
    }

    /// The one that brings the median of `pairs` together.
    fn through(pairs: &[Pair], drift: f64) -> Self {
        let unshifted = Self {
            middle_ns: pairs[pairs.len() / 2].own.end,
            shift_ns: 0,
            drift,
        };
        let gaps = pairs.iter().map(|pair| unshifted.gap_ns(pair));
        Self {
            shift_ns: quantile(gaps, 50),
            ..unshifted
        }
    }

    fn gap_ns(self, pair: &Pair) -> i64 {
        pair.settled.end - self.apply(pair.own.end)
    }

    fn error_ns(self, pairs: &[Pair], percent: usize) -> i64 {
        quantile(pairs.iter().map(|pair| self.gap_ns(pair).abs()), percent)
    }

    /// The simplest that leaves no more than three times the error of a better one. `pairs` are
    /// in order.
    fn fit(pairs: &[Pair]) -> Self {
        let mut best = Self::through(pairs, 0.0);
        if pairs.len() >= FEWEST_FOR_DRIFT {
            let third = pairs.len() / 3;
            let [early, late] =
                [0, pairs.len() - third].map(|at| Self::through(&pairs[at..][..third], 0.0));
            let drift = (late.shift_ns - early.shift_ns) as f64
                / (late.middle_ns - early.middle_ns).max(1) as f64;
            let drifting = Self::through(pairs, drift);
            if drift.abs() < MOST_DRIFT
                && 3 * drifting.error_ns(pairs, 50) < best.error_ns(pairs, 50)
            {
                best = drifting;
            }
        }
        let overlaps =
            |pair: &&Pair| pair.own.start <= pair.settled.end && pair.settled.start <= pair.own.end;
        let is_possible = 2 * pairs.iter().filter(overlaps).count() > pairs.len();
        // One or two collectives always fit well.
        let is_better =
            pairs.len() > 2 && 3 * best.error_ns(pairs, 75) < Self::default().error_ns(pairs, 50);
        if is_possible && !is_better {
            Self::default()
        } else {
            best
        }
    }
}

fn quantile(values: impl Iterator<Item = i64>, percent: usize) -> i64 {
    let mut values = Vec::from_iter(values);
    let position = values.len() * percent / 100;
    *values.select_nth_unstable(position).1
}

/// Parts that were matched by their times have been seen to end together.
fn ends_together(meeting: &&Meeting) -> bool {
    let is_exchange =
        matches!(meeting.kind, Kind::SendRecv | Kind::Unknown) && meeting.number.is_none();
    meeting.last.is_some() && (meeting.kind.holds_all() || is_exchange)
}

pub fn line_up(trace: &mut Trace, all: &Collectives) {
    let hosts: Table<_, HostId> = trace.processes.iter().map(|process| process.host).collect();
    let host = |part: &Part| hosts[part.process];
    let is_shared = |meeting: &&Meeting| {
        let parts = all.parts_of(meeting);
        parts.iter().any(|part| host(part) != host(&parts[0]))
    };
    let shared = Vec::from_iter(all.meetings.iter().filter(ends_together).filter(is_shared));
    let parts = shared.iter().flat_map(|meeting| all.parts_of(meeting));
    let Some(first) = parts.min_by_key(|part| part.process).map(host) else {
        return;
    };
    let mut corrections: Table<HostId, _> = vec![None; trace.hosts.len()].into();
    corrections[first] = Some(Correction::default());
    trace.hosts[first].alignment = Some(Alignment::default());
    // Each round settles the hosts that share a collective with one that is settled.
    loop {
        let mut pairs: Table<HostId, Vec<Pair>> = vec![Vec::new(); trace.hosts.len()].into();
        for meeting in &shared {
            let timed = all.parts_of(meeting).iter();
            let timed = timed.filter_map(|part| Some((host(part), part.span.clone()?)));
            let settled = timed.clone().find_map(|(host, span)| {
                let (correction, alignment) = corrections[host].zip(trace.hosts[host].alignment)?;
                Some((
                    correction.apply(span.start)..correction.apply(span.end),
                    alignment.error_ns,
                ))
            });
            let Some((settled, settled_error_ns)) = settled else {
                continue;
            };
            for (host, own) in timed.filter(|(host, _)| corrections[*host].is_none()) {
                let settled = settled.clone();
                if pairs[host]
                    .last()
                    .is_none_or(|last| last.settled != settled)
                {
                    pairs[host].push(Pair {
                        own,
                        settled,
                        settled_error_ns,
                    });
                }
            }
        }
        if pairs.iter().all(Vec::is_empty) {
            break;
        }
        for (host, pairs) in pairs
            .iter_mut_enumerated()
            .filter(|(_, pairs)| !pairs.is_empty())
        {
            pairs.sort_by_key(|pair| pair.own.end);
            let correction = *corrections[host].insert(Correction::fit(pairs));
            let inherited_ns = pairs.iter().map(|pair| pair.settled_error_ns).max();
            // The ends of one or two say nothing of the error, but their lengths bound it.
            let lengths = pairs
                .iter()
                .map(|p| (p.own.end - p.own.start).max(p.settled.end - p.settled.start));
            let bound_ns = lengths.min().filter(|_| pairs.len() <= 2).unwrap_or(0);
            trace.hosts[host].alignment = Some(Alignment {
                collectives: pairs.len(),
                shift_ns: correction.shift_ns,
                drift_ppm: correction.drift * 1e6,
                error_ns: correction.error_ns(pairs, 95).max(bound_ns) + inherited_ns.unwrap_or(0),
            });
        }
    }
    if (corrections.iter().flatten()).any(|c| c.shift_ns != 0 || c.drift != 0.0) {
        trace.retime(|host, ns| corrections[host].unwrap_or_default().apply(ns));
    }
}
