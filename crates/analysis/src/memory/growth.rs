//! The sites that hold more at the start of each step than they did before.

use super::levels::Levels;
use super::{Book, Origin, Site};
use crate::steps::Steps;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use streamscope_trace::{Allocation, Allocator};

const FEWEST_STEPS: usize = 4;
/// With fewer steps, sizes that merely vary could pass for growth, so each step must add some.
const FEWEST_FOR_A_TREND: usize = 9;

/// A site whose memory keeps growing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Growth {
    /// Of the latest allocation that is left.
    pub origin: Origin,
    pub allocator: Allocator,
    pub bytes_per_step: u64,
    /// What it holds as the last step begins.
    pub bytes: u64,
    pub count: u64,
    /// It is one buffer that is replaced by a larger one, rather than more and more of them.
    pub is_replaced: bool,
    pub steps: usize,
}

/// The gain in a step, if `held` rises to the end. Each third of it must reach a higher floor, which
/// a cache that fills up does not, nor a list that is emptied now and then.
pub(super) fn trend(held: &[i64]) -> Option<u64> {
    let (count, third) = (held.len(), held.len() / 3);
    let (early, middle, late) = (
        &held[..third],
        &held[third..count - third],
        &held[count - third..],
    );
    let [first, second, last] = [early, middle, late].map(|part| part.iter().min());
    let rises = count >= FEWEST_STEPS
        && (count >= FEWEST_FOR_A_TREND || held.is_sorted_by(|a, b| a < b))
        && first < second
        && second < last
        && early.iter().max() < last
        && middle.iter().max() < late.iter().max();
    let gain = last.filter(|_| rises)?.abs_diff(*first?);
    Some(gain.div_ceil((count - third) as u64))
}

impl Book<'_> {
    pub(super) fn growth(&self, levels: &Levels, steps: &Steps) -> Vec<Growth> {
        // By the end of the last step, the program may have begun to clear up.
        let starts_ns = &steps.host_ns[..steps.count()];
        let [first, last] = [starts_ns[0], starts_ns[starts_ns.len() - 1]].map(|ns| levels.at(ns));
        // Otherwise memory only passes from one site to another.
        if last.in_use_bytes <= first.in_use_bytes {
            return Vec::new();
        }
        let steps_before = |time_ns| starts_ns.partition_point(|&start_ns| start_ns < time_ns);
        let mut by_site: FxHashMap<Site, Vec<_>> = FxHashMap::default();
        for allocation in self.used() {
            let end = (allocation.freed).map_or(starts_ns.len(), |at| steps_before(at.time_ns));
            let alive = steps_before(allocation.allocated.time_ns)..end;
            if !alive.is_empty() {
                let site = Site::of(self.trace, allocation.allocated.stack);
                by_site.entry(site).or_default().push((allocation, alive));
            }
        }
        let of_site = |own: Vec<(&Allocation, std::ops::Range<usize>)>| {
            let left = own.iter().filter(|(_, alive)| alive.end == starts_ns.len());
            let (latest, _) = left
                .clone()
                .max_by_key(|(left, _)| left.allocated.time_ns)?;
            let mut held = vec![0i64; starts_ns.len() + 1];
            for (allocation, alive) in &own {
                held[alive.start] = held[alive.start].wrapping_add(allocation.bytes as i64);
                held[alive.end] = held[alive.end].wrapping_sub(allocation.bytes as i64);
            }
            held.pop();
            for step in 1..held.len() {
                held[step] = held[step].wrapping_add(held[step - 1]);
            }
            let count = left.count();
            let at_first = own.iter().filter(|(_, alive)| alive.start == 0).count();
            Some(Growth {
                bytes_per_step: trend(&held)?,
                origin: self.origin(latest.allocated.stack),
                allocator: latest.allocator,
                bytes: *held.last()? as u64,
                count: count as u64,
                is_replaced: count <= at_first.max(1),
                steps: held.len(),
            })
        };
        let mut all = Vec::from_iter(by_site.into_values().filter_map(of_site));
        all.sort_by_key(|growth| (Reverse(growth.bytes_per_step), growth.origin.stack));
        all
    }
}
