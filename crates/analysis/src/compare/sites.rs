//! Tells which findings and opportunities two runs share, though the program was edited between.

use crate::Subject;
use crate::hazards::Finding;
use crate::idle::Opportunity;
use rustc_hash::FxHashMap;
use streamscope_trace::names::file_name;
use streamscope_trace::{StackId, Trace};

/// Something that happens at a line.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Site<'t> {
    /// Its name, and the names of the file and the function.
    names: [&'t str; 3],
    text: &'t str,
    line: u32,
}

/// A rule or a cause, and where.
pub struct Identity<'t> {
    id: &'static str,
    sites: Vec<Site<'t>>,
}

impl<'t> Site<'t> {
    fn new(trace: &'t Trace, name: &'t str, stack: Option<StackId>) -> Self {
        let frame = trace.stacks.site(stack);
        let file = frame.and_then(|frame| frame.file);
        let line = frame.map_or(0, |frame| frame.line);
        // A frame without a symbol is named by its address, which changes with each build.
        let function = frame.map(|frame| trace.name(frame.function));
        let function = function.filter(|name| !name.contains("0x"));
        let text = file.and_then(|file| trace.stacks.source_line(file, line));
        Self {
            names: [
                name,
                file.map_or("", |file| file_name(trace.name(file))),
                function.unwrap_or_default(),
            ],
            text: text.unwrap_or_default().trim(),
            line,
        }
    }
}

impl<'t> Identity<'t> {
    pub fn of_finding(trace: &'t Trace, finding: &Finding) -> Self {
        let sites = finding.at_fault.iter().map(|&subject| {
            let name = match subject {
                Subject::Op(op) => trace.name(trace.work(op).name),
                Subject::Call(call) => trace.name(trace.calls[call].name),
                Subject::HostEvent(_) => "",
            };
            Site::new(trace, name, subject.stack(trace))
        });
        // Which side of a race comes first is chance.
        let mut sites = Vec::from_iter(sites);
        sites.sort_unstable();
        let id = finding.rule.id();
        Self { id, sites }
    }

    pub fn of_opportunity(trace: &'t Trace, opportunity: &Opportunity) -> Self {
        let name = opportunity.inside.map_or("", |name| trace.name(name));
        // A profiler numbers the ranges of its steps.
        let name = name.trim_end_matches(|c: char| c.is_ascii_digit());
        Self {
            id: opportunity.cause.id(),
            sites: vec![Site::new(trace, name, opportunity.line)],
        }
    }

    fn key(&self) -> (&'static str, Vec<[&'t str; 3]>) {
        let names = self.sites.iter().map(|site| site.names);
        (self.id, names.collect())
    }
}

/// For each of `new`, its like among `old`. A line may have moved or been edited, but not both.
pub fn pair(old: &[Identity], new: &[Identity]) -> Vec<Option<usize>> {
    let mut unpaired: FxHashMap<_, Vec<usize>> = FxHashMap::default();
    for (index, identity) in old.iter().enumerate() {
        unpaired.entry(identity.key()).or_default().push(index);
    }
    let likenesses: [fn(&Site, &Site) -> bool; 3] = [
        |a, b| a.text == b.text && a.line == b.line,
        |a, b| a.text == b.text,
        |a, b| a.text == b.text || a.line == b.line || a.text.is_empty() || b.text.is_empty(),
    ];
    let mut pairs = vec![None; new.len()];
    for is_like in likenesses {
        for (own, pair) in new.iter().zip(&mut pairs).filter(|(_, p)| p.is_none()) {
            let Some(candidates) = unpaired.get_mut(&own.key()) else {
                continue;
            };
            let matches = |&index: &usize| {
                let mut sites = old[index].sites.iter().zip(&own.sites);
                sites.all(|(a, b)| is_like(a, b))
            };
            *pair = (candidates.iter().position(matches)).map(|at| candidates.remove(at));
        }
    }
    pairs
}
