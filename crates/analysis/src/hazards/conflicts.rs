//! The searches for conflicts: within each process, across processes, and again without the clock.

use super::coverage::{Unseen, is_threaded};
use super::crossing::Crossing;
use super::detect::{self, Searched};
use super::hand_offs::HandOffs;
use super::syncs::Syncs;
use super::tally::Site;
use super::{Finding, explain};
use crate::order::Graph;
use crate::order::walk::Walk;
use rustc_hash::FxHashSet;
use streamscope_trace::Trace;

/// Also returns what the waits and syncs of each of `searched` achieved.
pub fn find(
    trace: &Trace,
    graph: &Graph,
    searched: &[Searched],
    unseen: &mut Unseen,
) -> (Vec<Finding>, Vec<Syncs>) {
    if searched.is_empty() {
        return Default::default();
    }
    let hand_offs = HandOffs::of(trace, graph);
    let search = |walk, unseen: &mut Unseen| {
        let mut crossing = Crossing::new(trace, graph);
        let found = detect::run(
            trace,
            graph,
            searched,
            walk,
            &hand_offs,
            crossing.as_mut(),
            unseen,
        );
        let (tallies, syncs): (Vec<_>, Vec<_>) = found.into_iter().unzip();
        let within = searched.iter().map(|it| it.scope.process).zip(tallies);
        let across = crossing.into_iter().flat_map(|it| it.finish(unseen));
        let explained = |(process, tally)| explain::all(trace, process, graph, &hand_offs, tally);
        (
            Vec::from_iter(within.chain(across).flat_map(explained)),
            syncs,
        )
    };
    let (mut findings, syncs) = search(Walk::new(graph), unseen);
    let shares = (trace.processes.keys()).any(|process| graph.shared().circle(process) != process);
    if trace.any(|can| can.host_locks) && (shares || is_threaded(trace, |can| can.host_locks)) {
        let (by_luck, _) = search(Walk::by_hand_offs(trace, graph), &mut Unseen::default());
        let sites = |finding: &Finding| {
            let mut sites = Vec::from_iter(
                finding
                    .at_fault
                    .iter()
                    .map(|&it| Site::of(trace, it.stack(trace), it)),
            );
            sites.sort_unstable();
            sites
        };
        // Where two lines race in earnest, the rounds in which they were lucky add nothing.
        let racing = findings
            .iter()
            .filter(|it| it.severity > super::Severity::Note);
        let racing = FxHashSet::from_iter(racing.map(sites));
        findings.extend(
            by_luck
                .into_iter()
                .filter(|it| !racing.contains(&sites(it))),
        );
    }
    (findings, syncs)
}
