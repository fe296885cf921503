//! Programs described as scenarios, and the verdicts they must get.

mod calls;
mod cpu;
mod evidence;
mod memory;
mod order_rules;
mod program;
mod random;
mod threads;

use super::{Checked, Explanation, Finding, Hazards, Limit, Rule, Verdict};
use crate::order::{Graph, Relation, around};
use program::{Program, SIZE, program};
use streamscope_trace::StreamKind::{Blocking, NonBlocking};
use streamscope_trace::scenario::{Scenario, access, reads, writes};
use streamscope_trace::*;

const NONE: [&str; 0] = [];
const RACE: [&str; 1] = ["error race unordered-access"];
const MAYBE_RACE: [&str; 1] = ["warning race unordered-access"];
const HOST_RACE: [&str; 1] = ["error host-race unordered-host-access"];
const BY_DRIVER: [&str; 1] = ["note race driver-dependent-order"];

fn find(trace: &Trace) -> Hazards {
    super::find(trace, &Graph::of(trace))
}

impl Program {
    fn findings(&self) -> Vec<Finding> {
        find(&self.trace).findings
    }

    fn verdicts(&self) -> Vec<String> {
        let verdict = |f: &Finding| format!("{} {} {}", f.severity.id(), f.kind.id(), f.rule.id());
        self.findings().iter().map(verdict).collect()
    }

    fn precedes(&self, earlier: OpId, later: OpId) -> bool {
        let forward = around(&self.trace, earlier).relation(later) == Relation::After;
        assert_eq!(
            forward,
            around(&self.trace, later).relation(earlier) == Relation::Before
        );
        forward
    }

    fn has_limit(&self, limit: Limit) -> bool {
        find(&self.trace).coverage.limits.contains(&limit)
    }

    fn named(&self, name: &str) -> std::collections::BTreeSet<NameId> {
        let names = self.trace.names.iter();
        names
            .filter_map(|(id, text)| (**text == *name).then_some(id))
            .collect()
    }
}

fn explanation(finding: &Finding) -> &Explanation {
    match &finding.verdict {
        Verdict::Conflict(explanation) => explanation,
        other => panic!("{other:?} is no conflict"),
    }
}

/// The verdicts when `between` comes between a producer on one stream and a consumer on another.
fn across(between: impl FnOnce(&mut Program, StreamId, StreamId)) -> Vec<String> {
    let (mut p, a, b) = program();
    p.produce(a);
    between(&mut p, a, b);
    p.consume(b);
    p.verdicts()
}

#[test]
fn every_rule_has_its_section_in_the_manual() {
    let manual = include_str!("../../../../../docs/rules.md");
    let headings = manual.lines().filter_map(|line| line.strip_prefix("## "));
    let ids: Vec<&str> = headings
        .filter(|heading| !heading.contains(char::is_uppercase))
        .collect();
    assert_eq!(
        ids,
        Rule::ALL.iter().map(|rule| rule.id()).collect::<Vec<_>>()
    );
}
