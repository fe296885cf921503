//! Pairs the streams of two runs by what they run, since their numbers are chance.

use crate::stats::{runs_on_device, stream_name};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use streamscope_trace::{NameId, StreamId, Table, Trace};

/// Streams that have less of their work in common are not the same.
const LEAST_LIKENESS: f64 = 0.25;
/// Only a rank's busiest streams are each compared with each. The rest go by their names.
const MOST_COMPARED: usize = 512;

/// What one stream ran.
#[derive(Debug, Clone)]
pub struct Workload {
    pub stream: StreamId,
    /// As in the statistics.
    pub name: String,
    rank: u32,
    ordinal: u32,
    operations: u64,
    /// The share of the operations that has each name.
    shares: BTreeMap<Box<str>, f64>,
}

impl Workload {
    /// Of each stream that ran anything, in the order of their first use.
    pub fn all(trace: &Trace) -> Vec<Self> {
        let mut counts: Table<StreamId, FxHashMap<NameId, u64>> =
            vec![FxHashMap::default(); trace.streams.len()].into();
        let mut used = Vec::new();
        for op in &trace.ops {
            let work = &trace.works[op.work];
            if runs_on_device(&work.kind) {
                used.extend(counts[op.stream].is_empty().then_some(op.stream));
                *counts[op.stream].entry(work.name).or_default() += 1;
            }
        }
        let workloads = used.into_iter().map(|stream| {
            let operations = counts[stream].values().sum();
            let share = |(&name, &count): (&NameId, &u64)| {
                (trace.name(name).into(), count as f64 / operations as f64)
            };
            let device = trace.contexts[trace.streams[stream].context].device;
            Self {
                stream,
                name: stream_name(trace, stream),
                rank: trace.rank_of(trace.process_of(stream)),
                ordinal: trace.devices[device].ordinal,
                operations,
                shares: counts[stream].iter().map(share).collect(),
            }
        });
        workloads.collect()
    }

    /// From 0 to 1.
    fn likeness(&self, other: &Self) -> f64 {
        let shares = self.shares.iter();
        let common = shares.filter_map(|(name, share)| Some(share.min(*other.shares.get(name)?)));
        common.sum()
    }

    /// Positions in `old` and in `new`. Streams that are equally alike go by their GPU, then by the
    /// order of their first use.
    pub fn pair(old: &[Self], new: &[Self]) -> Vec<(usize, usize)> {
        let mut ranks = BTreeMap::<u32, [Vec<usize>; 2]>::new();
        for (side, all) in [old, new].into_iter().enumerate() {
            let mut busiest = Vec::from_iter(0..all.len());
            busiest.sort_by_key(|&index| Reverse(all[index].operations));
            for index in busiest {
                let of_rank = &mut ranks.entry(all[index].rank).or_default()[side];
                of_rank.extend((of_rank.len() < MOST_COMPARED).then_some(index));
            }
        }
        let mut candidates = Vec::new();
        for [olds, news] in ranks.values() {
            for (&a, &b) in olds.iter().flat_map(|a| news.iter().map(move |b| (a, b))) {
                let likeness = old[a].likeness(&new[b]);
                if likeness >= LEAST_LIKENESS {
                    let twentieths = (20.0 * likeness).round() as u32;
                    candidates.push((Reverse(twentieths), old[a].ordinal != new[b].ordinal, a, b));
                }
            }
        }
        candidates.sort_unstable();
        let by_name = FxHashMap::from_iter(old.iter().enumerate().map(|(a, own)| (&own.name, a)));
        let namesakes = new.iter().enumerate();
        let namesakes = namesakes.filter_map(|(b, own)| Some((*by_name.get(&own.name)?, b)));
        let mut is_taken = [old.len(), new.len()].map(|count| vec![false; count]);
        let alike = candidates.into_iter().map(|(.., a, b)| (a, b));
        let pairs = alike.chain(namesakes).filter(|&(a, b)| {
            let is_free = !is_taken[0][a] && !is_taken[1][b];
            if is_free {
                (is_taken[0][a], is_taken[1][b]) = (true, true);
            }
            is_free
        });
        pairs.collect()
    }
}

/// Each stream of `old` with the one of `new` that does its work.
pub fn pair_streams(old: &Trace, new: &Trace) -> Vec<(StreamId, StreamId)> {
    let [old, new] = [old, new].map(Workload::all);
    let pairs = Workload::pair(&old, &new).into_iter();
    pairs.map(|(a, b)| (old[a].stream, new[b].stream)).collect()
}
