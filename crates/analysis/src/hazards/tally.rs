//! One finding per rule and pair of sites, however often it occurs.

use super::conflict::{Conflict, Party};
use super::{Finding, Rule, Verdict};
use crate::Subject;
use crate::order::graph::Node;
use rustc_hash::FxHashMap;
use std::collections::hash_map::Entry;
use streamscope_trace::{NameId, StackId, Trace};

/// What makes two places in the program the same one, for counting.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Site {
    Line(NameId, u32),
    /// Without a line, the stack and what was done there tell sites apart.
    Unknown(Option<StackId>, Option<NameId>),
}

impl Site {
    pub fn of(trace: &Trace, stack: Option<StackId>, subject: Subject) -> Self {
        match trace
            .stacks
            .site(stack)
            .map(|frame| (frame.file, frame.line))
        {
            Some((Some(file), line @ 1..)) => Self::Line(file, line),
            _ => Self::Unknown(
                stack,
                match subject {
                    Subject::Op(op) => Some(trace.work(op).name),
                    Subject::Call(call) => Some(trace.calls[call].name),
                    Subject::HostEvent(_) => None,
                },
            ),
        }
    }
}

/// The occurrences that make one finding.
pub struct Group {
    /// The first of the most severe occurrences.
    pub example: Conflict,
    pub count: u64,
    /// The two sites also conflict in the other order, as in a loop.
    pub also_reversed: bool,
    /// Occurrences in which the later party began before the earlier had ended.
    pub overlapped: u64,
    pub longest_lead_ns: Option<i64>,
    first_site: Site,
    last_counted: Node,
}

/// The conflicts so far, grouped by rule and sites.
#[derive(Default)]
pub struct Tally {
    /// By first occurrence.
    pub groups: Vec<Group>,
    positions: FxHashMap<(Rule, Site, Site), usize>,
}

impl Tally {
    pub fn add(&mut self, trace: &Trace, conflict: &Conflict) {
        if !trace.owns(conflict.later.time_ns) {
            return;
        }
        let site = |party: &Party| Site::of(trace, party.stack(trace), party.subject);
        let (first, second) = (site(&conflict.earlier), site(&conflict.later));
        let key = (conflict.rule(), first.min(second), first.max(second));
        let position = *self.positions.entry(key).or_insert_with(|| {
            self.groups.push(Group {
                example: *conflict,
                count: 0,
                also_reversed: false,
                overlapped: 0,
                longest_lead_ns: None,
                first_site: first,
                last_counted: Node::MAX,
            });
            self.groups.len() - 1
        });
        let group = &mut self.groups[position];
        group.also_reversed |= group.first_site != first;
        if conflict.severity > group.example.severity {
            (group.example, group.first_site) = (*conflict, first);
            (group.overlapped, group.longest_lead_ns) = (0, None);
        }
        if std::mem::replace(&mut group.last_counted, conflict.later.node) == conflict.later.node {
            return;
        }
        group.count += 1;
        if group.first_site == first {
            let lead_ns = conflict.lead_ns(trace);
            group.overlapped += u64::from(lead_ns > Some(0));
            group.longest_lead_ns = group.longest_lead_ns.max(lead_ns);
        }
    }
}

/// Merges what several processes found at the same lines.
pub fn merge_by_sites(trace: &Trace, findings: Vec<Finding>) -> Vec<Finding> {
    let mut merged: Vec<Finding> = Vec::new();
    let mut positions = FxHashMap::default();
    for mut finding in findings {
        let site = |&subject: &Subject| Site::of(trace, subject.stack(trace), subject);
        let mut sites = Vec::from_iter(finding.at_fault.iter().map(site));
        sites.sort_unstable();
        // One line can make several calls that fail differently.
        let failure = match finding.verdict {
            Verdict::FailedCall { call, .. } => {
                Some((trace.calls[call].name, trace.calls[call].outcome))
            }
            _ => None,
        };
        match positions.entry((finding.rule, sites, failure)) {
            Entry::Vacant(position) => {
                position.insert(merged.len());
                merged.push(finding);
            }
            Entry::Occupied(position) => {
                let kept = &mut merged[*position.get()];
                if finding.severity > kept.severity {
                    std::mem::swap(kept, &mut finding);
                }
                kept.count += finding.count;
                kept.in_library &= finding.in_library;
            }
        }
    }
    merged
}
