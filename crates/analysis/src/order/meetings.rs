//! Order through collectives: what a rank did before one precedes what every rank does after it.
//!
//! These edges may lead to earlier nodes, so a walk cannot follow them. They matter only where two
//! GPUs or processes touch the same bytes, and are looked at only for such a conflict.

use super::graph::{Graph, Node};
use crate::collectives::{Kind, Meeting, Series};
use rustc_hash::FxHashMap;

/// Each takes eight bytes a node.
const MOST_KEPT: usize = 16;

/// Where each node lies among the meetings of one series, which are counted from 1.
struct Places {
    /// The last that has ended before the node begins.
    after: Vec<u32>,
    /// The first that begins after the node has ended.
    before: Vec<u32>,
}

/// Answers which nodes the collectives of a graph order.
#[derive(Default)]
pub struct Meetings {
    /// By the first meeting of the series.
    places: FxHashMap<usize, Places>,
}

impl Meetings {
    pub fn precedes(&mut self, graph: &Graph, first: Node, second: Node) -> bool {
        let all = graph.collectives();
        let processes = [first, second].map(|node| graph.process_of(node));
        let mut start = 0;
        while let Some(meeting) = all.meetings.get(start) {
            let key = |other: &Meeting| (other.communicator, other.series);
            let count = all.meetings[start..].partition_point(|other| key(other) == key(meeting));
            let members = all.communicators[meeting.communicator as usize]
                .members
                .iter();
            let members = members.map(|&at| all.members[at as usize].process);
            let is_theirs = |process| match meeting.series {
                Series::Between(..) => all
                    .parts_of(meeting)
                    .iter()
                    .any(|part| part.process == process),
                _ => members.clone().any(|member| member == process),
            };
            if processes.into_iter().all(is_theirs) {
                if self.places.len() >= MOST_KEPT && !self.places.contains_key(&start) {
                    self.places.clear();
                }
                let places = self.places.entry(start);
                let places =
                    places.or_insert_with(|| Places::of(graph, &all.meetings[start..][..count]));
                if places.before[first as usize] <= places.after[second as usize] {
                    return true;
                }
            }
            start += count;
        }
        false
    }
}

impl Places {
    fn of(graph: &Graph, series: &[Meeting]) -> Self {
        let (mut gives, mut takes) = (FxHashMap::default(), FxHashMap::default());
        for (number, meeting) in (1..).zip(series) {
            let is_message = matches!(meeting.series, Series::Between(..));
            for part in graph.collectives().parts_of(meeting) {
                let Some(op) = part.op.filter(|_| is_message || meeting.kind.holds_all()) else {
                    continue;
                };
                if part.kind != Kind::Recv {
                    gives.entry(op).or_insert(number);
                }
                if part.kind != Kind::Send {
                    takes.insert(op, number);
                }
            }
        }
        let own = |numbers: &FxHashMap<_, u32>, node| numbers.get(&graph.step(node).op()?).copied();
        let nodes = graph.end() as usize;
        let (mut after, mut learnt) = (vec![0; nodes], vec![0; graph.processes()]);
        for (node, step) in graph.nodes() {
            let learnt = &mut learnt[graph.process_of(node).index()];
            let ended = |&from: &Node| own(&takes, from).unwrap_or(0).max(after[from as usize]);
            after[node as usize] = graph
                .predecessors(node)
                .iter()
                .map(ended)
                .fold(*learnt, u32::max);
            if step.is_guaranteed_learning() {
                *learnt = after[node as usize];
            }
        }
        let (mut before, mut coming) = (vec![u32::MAX; nodes], vec![u32::MAX; graph.processes()]);
        for node in (0..graph.end()).rev() {
            let coming = &mut coming[graph.process_of(node).index()];
            if graph.step(node).is_guaranteed_learning() {
                before[node as usize] = before[node as usize].min(*coming);
            }
            let begun = own(&gives, node)
                .unwrap_or(u32::MAX)
                .min(before[node as usize]);
            *coming = begun.min(*coming);
            for &from in graph.predecessors(node) {
                before[from as usize] = before[from as usize].min(begun);
            }
        }
        Self { after, before }
    }
}
