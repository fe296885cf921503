//! Syncs and stream waits that order nothing which conflicts, or more than they need to.
//!
//! Each line's calls are taken out of a copy of the trace, which [`proof`] then judges afresh. What
//! breaks says what is needed in their place, and that is put in and judged again. An [`edit`] that
//! holds stays in for the lines after it, so the suggestions hold together.

mod edit;
mod proof;
mod sites;
#[cfg(test)]
mod tests;
mod unseen;

use crate::Subject;
use crate::hazards::Hazards;
use edit::{Edit, Editor};
use proof::{Breach, Facts, Proof};
use sites::SyncSite;
use streamscope_trace::{OpId, Trace};

/// How many operations and host events all the proofs of one trace may pass, which takes seconds.
const BUDGET: usize = 8_000_000;
/// A replacement with more parts than this is no simpler than the sync.
const MOST_NEEDS: usize = 3;

/// What could go or be weaker, all at once, with the inputs of this run.
#[derive(Debug, Clone, Default)]
pub struct Needless {
    /// The most frequent first, and then the longest.
    pub suggestions: Vec<Suggestion>,
    /// Lines that were left alone because the trace is too large.
    pub unexamined: usize,
}

/// What to do with all the syncs or waits of one line.
#[derive(Debug, Clone)]
pub struct Suggestion {
    /// The first of them.
    pub sync: Subject,
    pub kind: SyncKind,
    pub count: u64,
    /// What must stand in their place. With none, they can go.
    pub needs: Vec<Need>,
}

/// From the strongest to the weakest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum SyncKind {
    Device,
    Stream,
    Event,
    StreamWait,
}

/// An order that must be kept. Each operation stands for the nearest one from its line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Need {
    pub producer: OpId,
    pub waiter: Waiter,
}

/// Who must wait for a producer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Waiter {
    /// With `for_stream`, the producer is always the last work of its stream, so no event is needed.
    Host { for_stream: bool },
    /// The stream of this operation.
    Stream(OpId),
}

struct Search<'t> {
    editor: Editor<'t>,
    proof: Proof,
    /// Those that have been proved.
    edits: Vec<Edit<'t>>,
    facts: Facts,
    proofs_left: usize,
}

pub fn find(trace: &Trace, hazards: &Hazards) -> Needless {
    let sites = sites::all(trace, hazards);
    let proofs = BUDGET / (trace.ops.len() + trace.host_events.len()).max(1);
    if sites.is_empty() || proofs < 2 {
        return Needless {
            suggestions: Vec::new(),
            unexamined: sites.len(),
        };
    }
    let mut editor = Editor::new(trace);
    let (proof, facts) = Proof::new(editor.apply(&[]));
    let mut search = Search {
        proofs_left: (proofs / proof.relative_cost()).saturating_sub(1),
        editor,
        proof,
        edits: Vec::new(),
        facts,
    };
    // The program's last sync costs nothing, and while it stays the others need not wait for all.
    let last = sites
        .iter()
        .filter(|site| site.kind != SyncKind::StreamWait);
    let last = last.flat_map(|site| &site.uses).map(|one| one.call).max();
    let (last, others) = sites
        .iter()
        .partition(|site| Some(site.uses[0].call) == last);
    let unexamined = search.examine(others) + search.examine(last);
    search.edits.sort_by_cached_key(|Edit { site, .. }| {
        let calls = site.uses.iter().map(|one| &trace.calls[one.call]);
        let waited_ns: i64 = calls.map(|call| call.end_ns - call.start_ns).sum();
        std::cmp::Reverse((site.uses.len(), waited_ns))
    });
    let suggestions = search
        .edits
        .iter()
        .map(|edit| search.editor.suggestion(edit))
        .collect();
    Needless {
        suggestions,
        unexamined,
    }
}

impl<'t> Search<'t> {
    /// Gives the number of sites that the budget did not reach.
    fn examine(&mut self, sites: Vec<&'t SyncSite>) -> usize {
        // A line whose removal frees nothing is covered by another, and may let that one go.
        let (mut covered, mut needed) = (Vec::new(), Vec::new());
        for site in sites {
            match self.without(site) {
                Some(facts)
                    if site.is_redundant || self.proof.frees_anything(&facts, &self.facts) =>
                {
                    self.adopt(Edit::removing(site), facts);
                }
                Some(_) => covered.push(site),
                None => needed.push(site),
            }
        }
        // The covered lines are still there, so no weaker sync has to stand in for one of them.
        let unexamined = self.weaken_all(needed);
        let mut uncovered = Vec::new();
        for site in covered {
            match self.without(site) {
                Some(facts) => self.adopt(Edit::removing(site), facts),
                None => uncovered.push(site),
            }
        }
        unexamined + self.weaken_all(uncovered)
    }

    fn weaken_all(&mut self, sites: Vec<&'t SyncSite>) -> usize {
        let unreached = sites.into_iter().filter(|site| self.weaken(site).is_none());
        unreached.count()
    }

    fn adopt(&mut self, edit: Edit<'t>, facts: Facts) {
        self.facts = facts;
        self.edits.push(edit);
    }

    /// Like [`Self::weaken`], it gives None once the budget is spent.
    fn judge(&mut self, edit: &Edit<'t>) -> Option<Result<Facts, Breach>> {
        self.proofs_left = self.proofs_left.checked_sub(1)?;
        let edits = Vec::from_iter(self.edits.iter().chain([edit]));
        Some(self.proof.judge(self.editor.apply(&edits)))
    }

    /// The order that is left, if `site` can be shown not to be needed.
    fn without(&mut self, site: &'t SyncSite) -> Option<Facts> {
        self.judge(&Edit::removing(site))?.ok()
    }

    fn weaken(&mut self, site: &'t SyncSite) -> Option<()> {
        let mut edit = Edit::removing(site);
        let mut facts = loop {
            match self.judge(&edit)? {
                Ok(facts) => break facts,
                Err(Breach::Missing(need))
                    if edit.needs.len() <= MOST_NEEDS
                        && !edit
                            .needs
                            .iter()
                            .any(|&known| self.editor.is_same(known, need)) =>
                {
                    edit.needs.push(need);
                }
                Err(_) => return Some(()),
            }
        };
        // A later need may cover an earlier one.
        for index in (0..edit.needs.len().saturating_sub(1)).rev() {
            let need = edit.needs.remove(index);
            match self.judge(&edit)? {
                Ok(without) => facts = without,
                Err(_) => edit.needs.insert(index, need),
            }
        }
        let is_weaker = match site.kind {
            SyncKind::StreamWait => self.editor.waits_for_less(&edit),
            _ => self.proof.lets_host_go_sooner(&facts, &self.facts),
        };
        if is_weaker && edit.needs.len() <= MOST_NEEDS {
            self.adopt(edit, facts);
        }
        Some(())
    }
}
