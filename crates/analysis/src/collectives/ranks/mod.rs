//! The sums: what each rank computed, waited and made others wait, and the same for each collective.

mod total;

use super::{Collectives, Kind, Meeting, Part, is_nccl_kernel};
use crate::idle::Pace;
use crate::stats::{BusyTime, device_of, runs_on_device};
use crate::steps::{Source, Steps};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use streamscope_trace::{DeviceId, Gpu, OpId, ProcessId, StackId, Table, Timing, Trace, WorkId};

/// A rank stands out if the others wait for it for this many hundredths of the time.
const NOTABLE_PERCENT: i64 = 1;

/// One GPU of one process, during its steps.
#[derive(Debug, Clone)]
pub struct Rank {
    pub process: ProcessId,
    pub device: DeviceId,
    /// While it ran any copy, or any kernel but NCCL's.
    pub compute_ns: i64,
    /// While it ran NCCL's kernels and waited in none.
    pub transfer_ns: i64,
    /// The part of that in which it computed too.
    pub overlapped_ns: i64,
    pub waited_ns: i64,
    /// How long the other ranks of its collectives waited for it, on average.
    pub delayed_ns: i64,
    /// Of its collectives that were matched, how many it came last to.
    pub last: u64,
    pub matched: u64,
}

/// One rank's part in a [`Totals`].
#[derive(Debug, Clone, Copy, Default)]
pub struct Share {
    pub waited_ns: i64,
    /// How long the others waited for it, in all.
    pub caused_ns: i64,
    pub last: u64,
}

/// Sums over some meetings and all their ranks.
#[derive(Debug, Clone, Default)]
pub struct Totals {
    pub count: u64,
    /// Those for which the trace has the times of several ranks.
    pub matched: u64,
    /// How many of their parts did not come last.
    pub waiters: u64,
    /// Of the matched ones, from the last arrival to the last end.
    pub transfer_ns: i64,
    /// The time in their kernels, and the part of it in which their GPUs computed.
    pub kernel_ns: i64,
    pub overlapped_ns: i64,
    pub shares: BTreeMap<DeviceId, Share>,
}

/// The meetings of one kind, size and number of ranks.
#[derive(Debug, Clone)]
pub struct Group {
    pub kind: Kind,
    pub bytes: Option<u64>,
    pub ranks: Option<u32>,
    pub all: Totals,
    pub in_steps: Totals,
    /// Where the last was called.
    pub stack: Option<StackId>,
}

/// Who waited for whom.
#[derive(Debug, Clone, Default)]
pub struct Ranks {
    /// How many steps the rows are the sums of, and how long those took.
    pub steps: usize,
    pub period_ns: i64,
    start_ns: i64,
    /// Some share a GPU, and so wait for each other whatever they do.
    pub take_turns: bool,
    /// Of the collectives that have no number: how many were matched by their times, and how many not.
    pub by_time: [u64; 2],
    /// Each GPU that communicated, by rank.
    pub rows: Vec<Rank>,
    /// The longest in NCCL first.
    pub groups: Vec<Group>,
    /// The row that the others wait for far more than for the rest.
    pub straggler: Option<usize>,
    /// For each part, for how much of its kernel's time its GPU computed.
    pub overlapped_ns: Vec<i64>,
}

impl Totals {
    pub fn waited_ns(&self) -> i64 {
        self.shares.values().map(|share| share.waited_ns).sum()
    }

    fn add(&mut self, all: &Collectives, meeting: &Meeting, overlapped_ns: &[i64]) {
        self.count += 1;
        if let Some(device) = meeting.last.and_then(|last| all.part(last).device) {
            self.shares.entry(device).or_default().last += 1;
            self.matched += 1;
            self.waiters += meeting.parts.len() as u64 - 1;
            self.transfer_ns += meeting.transfer_ns;
        }
        for index in meeting.parts.clone() {
            let part = all.part(index);
            let Some((device, span)) = part.device.zip(part.span.as_ref()) else {
                continue;
            };
            self.kernel_ns += span.end - span.start;
            self.overlapped_ns += overlapped_ns[index as usize];
            self.shares.entry(device).or_default().waited_ns += part.waited_ns;
            if let Some(late) = part.waited_for.and_then(|other| all.part(other).device) {
                self.shares.entry(late).or_default().caused_ns += part.waited_ns;
            }
        }
    }
}

impl Group {
    /// The steps', if it has any there.
    pub fn typical(&self) -> &Totals {
        match self.in_steps.count {
            0 => &self.all,
            _ => &self.in_steps,
        }
    }

    /// The GPU that the others waited for longest.
    pub fn last(&self) -> Option<DeviceId> {
        let shares = self
            .typical()
            .shares
            .iter()
            .filter(|entry| entry.1.last > 0);
        let last = shares.max_by_key(|(_, share)| (share.caused_ns, share.last))?;
        Some(*last.0)
    }

    /// In bytes a second, once all ranks have come.
    pub fn bandwidth(&self) -> Option<f64> {
        let Totals {
            matched,
            transfer_ns,
            ..
        } = *self.typical();
        let bytes = self.kind.moved_bytes(self.bytes?, self.ranks)?;
        (transfer_ns > 0).then(|| bytes as f64 * matched as f64 * 1e9 / transfer_ns as f64)
    }

    pub fn bus_bandwidth(&self) -> Option<f64> {
        Some(self.bandwidth()? * self.kind.bus_factor(self.ranks?))
    }
}

impl Ranks {
    /// The steps of the first rank that has any stand for all, so that the sums agree.
    pub fn of(trace: &Trace, all: &Collectives, all_steps: &[Steps]) -> Self {
        if all.parts.is_empty() {
            return Self::default();
        }
        let mut parts: Table<DeviceId, Vec<u32>> = vec![Vec::new(); trace.devices.len()].into();
        for (index, part) in (0..).zip(&all.parts) {
            if let Some(device) = part.device {
                parts[device].push(index);
            }
        }
        let is_rank = |steps: &&Steps| {
            all.members
                .iter()
                .any(|member| member.process == steps.process)
        };
        let steps =
            (all_steps.iter().filter(is_rank)).min_by_key(|steps| steps.source == Source::Whole);
        let period = steps.map_or_else(
            || trace.own_times().start.max(0)..trace.own_times().end.min(trace.end_ns() + 1),
            Steps::period,
        );
        let mut ranks = Self {
            steps: steps.map_or(1, Steps::count),
            period_ns: period.end - period.start,
            start_ns: period.start,
            overlapped_ns: vec![0; all.parts.len()],
            ..Self::default()
        };
        for (device, ops) in computing(trace, &parts).into_iter_enumerated() {
            if !parts[device].is_empty() {
                let spans = ops
                    .iter()
                    .map(|&op| trace.ops[op].start_ns..trace.ops[op].end_ns);
                ranks.add_row(
                    all,
                    device,
                    &parts[device],
                    &BusyTime::new(spans.collect()),
                    &period,
                );
            }
        }
        (ranks.rows).sort_by_key(|row| (trace.processes[row.process].rank, row.device));
        let gpus = ranks.rows.iter().map(|row| trace.devices[row.device].gpu);
        let mut seen = FxHashSet::default();
        let mut known = gpus.filter(|&gpu| matches!(trace.gpus[gpu], Gpu::Uuid(_)));
        ranks.take_turns = known.any(|gpu| !seen.insert(gpu));
        ranks.add_meetings(trace, all, &period);
        ranks.conclude();
        ranks
    }

    fn add_row(
        &mut self,
        all: &Collectives,
        device: DeviceId,
        parts: &[u32],
        computing: &BusyTime,
        period: &Range<i64>,
    ) {
        for &index in parts {
            let span = all.part(index).span.clone();
            self.overlapped_ns[index as usize] = span.map_or(0, |span| computing.within(span));
        }
        // Kernels of several communicators overlap, and the parts of a group share one.
        let [in_nccl, waiting] = [|part: &Part| part.span.clone(), Part::waiting].map(|span| {
            let union = BusyTime::new(parts.iter().filter_map(|&at| span(all.part(at))).collect());
            let beside = union
                .spans_in(period.clone())
                .map(|span| computing.within(span));
            (union.within(period.clone()), beside.sum::<i64>())
        });
        self.rows.push(Rank {
            process: all.part(parts[0]).process,
            device,
            compute_ns: computing.within(period.clone()),
            transfer_ns: in_nccl.0 - waiting.0,
            overlapped_ns: in_nccl.1 - waiting.1,
            waited_ns: waiting.0,
            delayed_ns: 0,
            last: 0,
            matched: 0,
        });
    }

    fn add_meetings(&mut self, trace: &Trace, all: &Collectives, period: &Range<i64>) {
        let mut rows: Table<DeviceId, usize> = vec![0; trace.devices.len()].into();
        (self.rows.iter().enumerate()).for_each(|(index, row)| rows[row.device] = index);
        let mut groups: IndexMap<_, Group, FxBuildHasher> = IndexMap::default();
        for meeting in &all.meetings {
            let parts = all.parts_of(meeting);
            let Some(example) = parts.iter().find_map(|part| part.op) else {
                continue;
            };
            let (kind, bytes, ranks) = (meeting.kind, meeting.bytes, all.size(meeting));
            let group = groups.entry((kind, bytes, ranks)).or_insert_with(|| Group {
                kind,
                bytes,
                ranks,
                all: Totals::default(),
                in_steps: Totals::default(),
                stack: None,
            });
            if trace.owns(meeting.met_ns.unwrap_or(parts[0].call.start)) {
                group.stack = trace.ops[example].stack;
                group.all.add(all, meeting, &self.overlapped_ns);
                let is_by_time = meeting.number.is_none() && meeting.met_ns.is_some();
                self.by_time[usize::from(meeting.last.is_none())] += u64::from(is_by_time);
            }
            if !(meeting.met_ns).is_some_and(|ns| period.contains(&ns)) {
                continue;
            }
            group.in_steps.add(all, meeting, &self.overlapped_ns);
            let Some(last) = meeting.last.and_then(|last| all.part(last).device) else {
                continue;
            };
            self.rows[rows[last]].last += 1;
            for part in parts {
                if let Some(device) = part.device {
                    self.rows[rows[device]].matched += 1;
                }
                if let Some(late) = part.waited_for.and_then(|other| all.part(other).device) {
                    self.rows[rows[late]].delayed_ns += part.waited_ns / (parts.len() as i64 - 1);
                }
            }
        }
        self.groups = groups.into_values().collect();
    }

    fn conclude(&mut self) {
        self.groups.retain(|group| group.all.count > 0);
        (self.groups)
            .sort_by_key(|g| Reverse((g.in_steps.kernel_ns, g.all.kernel_ns, g.all.count)));
        self.straggler = self.find_straggler();
    }

    fn find_straggler(&self) -> Option<usize> {
        let mut order = Vec::from_iter(0..self.rows.len());
        order.sort_by_key(|&row| self.rows[row].delayed_ns);
        let worst = order.pop()?;
        let (row, usual) = (
            &self.rows[worst],
            &self.rows[*order.get(order.len().saturating_sub(1) / 2)?],
        );
        let least_ns = (self.period_ns / 100 * NOTABLE_PERCENT).max(2 * usual.delayed_ns);
        (row.delayed_ns > least_ns).then_some(worst)
    }

    /// Of ranks that take turns, one is a straggler only if it is seen to do more than the others.
    pub(crate) fn confirm(&mut self, pace: Option<&Pace>) {
        let opportunities = pace.iter().flat_map(|pace| &pace.opportunities);
        let mut late = opportunities
            .flat_map(|one| &one.late)
            .flat_map(|late| &late.devices);
        let is_confirmed =
            |&row: &usize| !self.take_turns || late.any(|&id| id == self.rows[row].device);
        self.straggler = self.straggler.filter(is_confirmed);
    }

    /// Whether the GPU is one of those that wait for a straggler, or there is none.
    pub(crate) fn is_punctual(&self) -> impl Fn(DeviceId) -> bool {
        let mut rows = Vec::from_iter(self.rows.iter().filter(|_| self.straggler.is_some()));
        rows.sort_by_key(|row| row.waited_ns);
        let late = Vec::from_iter(rows[..rows.len() / 2].iter().map(|row| row.device));
        move |device| !late.contains(&device)
    }
}

/// What ran on each GPU that has parts, but for NCCL's kernels.
fn computing(trace: &Trace, parts: &Table<DeviceId, Vec<u32>>) -> Table<DeviceId, Vec<OpId>> {
    let works = trace.works.iter();
    let computes =
        works.map(|(_, work)| runs_on_device(&work.kind) && !is_nccl_kernel(trace, work));
    let computes: Table<WorkId, bool> = computes.collect();
    let mut ops: Table<DeviceId, _> = vec![Vec::new(); parts.len()].into();
    for (id, op) in trace.ops.iter_enumerated() {
        let device = device_of(trace, op.stream);
        if op.timing != Timing::Untimed && computes[op.work] && !parts[device].is_empty() {
            ops[device].push(id);
        }
    }
    ops
}
