//! What to mark and join on the timeline for a topic.

use super::{links, pace};
use crate::index::{Example, Item, Model, Topic, process_name};
use std::ops::Range;
use streamscope_analysis::Subject;
use streamscope_analysis::hazards::FindingKind;
use streamscope_analysis::idle::{Idle, Use};
use streamscope_analysis::waits::Wait;
use streamscope_report::Participant;
use streamscope_trace::units::duration;
use streamscope_trace::{OpId, Timing};

/// What the timeline marks and joins to explain one topic.
#[derive(Debug, Clone)]
pub struct Focus {
    pub topic: Topic,
    pub marked: Vec<Marked>,
    pub arrows: Vec<Arrow>,
    /// When the operations of a finding overlapped.
    pub conflict: Option<Range<i64>>,
    /// The collective whose ranks are joined.
    pub meeting: Option<usize>,
    /// The step that shows an opportunity.
    pub example: Option<Example>,
}

/// A span that is outlined, and the words beside it.
#[derive(Debug, Clone)]
pub struct Marked {
    pub item: Item,
    pub label: String,
    /// It is what the topic is about, not just related to it.
    pub is_main: bool,
}

/// A line from one span to another.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Arrow {
    pub from: Anchor,
    pub to: Anchor,
    pub kind: ArrowKind,
}

/// The moment of a span at which an arrow starts or ends.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Anchor {
    pub item: Item,
    pub time_ns: i64,
}

/// What an arrow means, which decides its colour.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ArrowKind {
    /// From a call to its work.
    Submits,
    /// From an event's record to a wait for it, or along a graph's edge.
    Orders,
    /// From a culprit to what waited for it.
    Releases,
    /// The order that a fix would add.
    Missing,
}

impl Anchor {
    pub(super) fn start(model: Model, item: Item) -> Self {
        let time_ns = model.extent(item).start_ns;
        Self { item, time_ns }
    }

    pub(super) fn end(model: Model, item: Item) -> Self {
        let time_ns = model.extent(item).end_ns;
        Self { item, time_ns }
    }
}

impl Marked {
    fn main(item: Item, label: String) -> Self {
        Self {
            item,
            label,
            is_main: true,
        }
    }
}

impl Focus {
    /// Quick enough for any frame. A span's arrows take a search: see [`Focus::with_links`].
    pub fn new(model: Model, topic: Topic) -> Self {
        let mut focus = Self {
            topic,
            marked: Vec::new(),
            arrows: Vec::new(),
            conflict: None,
            meeting: None,
            example: None,
        };
        match topic {
            Topic::Span(item) => {
                focus.marked.push(Marked::main(item, String::new()));
                if let Item::Op(op) = item {
                    focus.add_collective(model, op);
                }
            }
            Topic::Opportunity(i) => focus.add_opportunity(model, i),
            Topic::Finding(i) => focus.add_finding(model, i),
            Topic::Stall(i) => focus.add_wait(model, &model.analysis.waits.stalls[i].longest),
        }
        focus
    }

    pub fn with_links(model: Model, topic: Topic) -> Self {
        let mut focus = Self::new(model, topic);
        if let Topic::Span(item) = topic {
            focus.arrows = links::arrows(model, item);
            if let Item::Stretch(index) = item
                && let Some(op) = pace::collective_in(model, index)
            {
                focus.add_collective(model, op);
            }
        }
        focus
    }

    fn add_collective(&mut self, model: Model, op: OpId) {
        let all = &model.analysis.collectives;
        self.meeting = all.served_by(op).next().map(|part| part.meeting as usize);
        let late = all.awaited_by(op);
        self.marked.extend(late.and_then(|(late, arrived_ns)| {
            let (name, wait_ns) = (
                process_name(model.trace, late.process),
                arrived_ns - model.trace.ops[op].start_ns,
            );
            Some(Marked {
                item: Item::Op(late.op?),
                label: format!("{name} arrives {} later", duration(wait_ns)),
                is_main: false,
            })
        }));
    }

    fn add_opportunity(&mut self, model: Model, index: usize) {
        let mut all = model
            .analysis
            .pace
            .iter()
            .flat_map(|pace| &pace.opportunities);
        let Some(one) = all.nth(index) else {
            return;
        };
        let is_by_line = matches!(one.cause, Idle::HostCode | Idle::HostWait);
        self.example = model.example(Use::Idle(one.cause), one.line.filter(|_| is_by_line));
        let Some(example) = self.example.clone() else {
            return;
        };
        let waits = model
            .analysis
            .waits
            .waits
            .iter()
            .take(one.stall.map_or(0, |_| usize::MAX));
        let waits = waits
            .filter(|wait| Some(wait.stall) == one.stall && example.host.contains(&wait.start_ns));
        if let Some(wait) = waits.max_by_key(|wait| wait.end_ns - wait.start_ns) {
            let label = format!("waits {}", duration(wait.end_ns - wait.start_ns));
            self.marked.push(Marked::main(wait.waiter.into(), label));
        } else if one.cause != Idle::LaunchBound {
            let stretch = example.stretch.map(Item::Stretch);
            (self.marked).extend(stretch.map(|item| Marked::main(item, String::new())));
        }
    }

    fn add_finding(&mut self, model: Model, index: usize) {
        let finding = &model.annotations.words.findings[index];
        let missing_edge = model.analysis.hazards.findings[index].missing_edge;
        let mark = |participant: &Participant, is_main| Marked {
            item: participant.subject.into(),
            label: format!(
                "{}: {}",
                participant.name,
                participant.label.replace('`', "")
            ),
            is_main,
        };
        let at_fault = finding.operations.iter().map(|p| mark(p, true));
        let related = finding.related.iter().map(|p| mark(p, false));
        self.marked = at_fault.chain(related).collect();
        let edge = missing_edge.map(|[earlier, later]| Arrow {
            from: Anchor::end(model, earlier.into()),
            to: Anchor::start(model, acting_part(model, finding.kind, earlier, later)),
            kind: ArrowKind::Missing,
        });
        self.arrows.extend(edge);
        let is_timed =
            |item| !matches!(item, Item::Op(op) if model.trace.ops[op].timing == Timing::Untimed);
        if let [a, b] = &finding.operations[..] {
            let items = [a, b].map(|participant| Item::from(participant.subject));
            let [a, b] = items.map(|item| model.extent(item));
            let overlap = a.start_ns.max(b.start_ns)..a.end_ns.min(b.end_ns);
            self.conflict =
                (!overlap.is_empty() && items.into_iter().all(is_timed)).then_some(overlap);
        }
    }

    fn add_wait(&mut self, model: Model, wait: &Wait) {
        let length = duration(wait.end_ns - wait.start_ns);
        let waiter = Item::from(wait.waiter);
        let label = format!("{} waits {length}", model.name(waiter));
        self.marked.push(Marked::main(waiter, label));
        if let Some(culprit) = wait.culprit.map(Item::from) {
            let label = format!("for {}", model.name(culprit));
            self.marked.push(Marked::main(culprit, label));
        }
        self.arrows.extend(links::release(model, wait));
    }

    /// The interval that shows what the topic is about.
    pub fn times(&self, model: Model) -> Option<Range<i64>> {
        if let Some(example) = &self.example {
            return Some(example.times.clone());
        }
        let hull = |a: Range<i64>, b: Range<i64>| a.start.min(b.start)..a.end.max(b.end);
        let times_of = |is_main| {
            let marked = self.marked.iter().filter(move |m| m.is_main == is_main);
            marked
                .map(|m| model.extent(m.item))
                .map(|e| e.start_ns..e.end_ns)
        };
        let wait = match self.topic {
            Topic::Stall(index) => Some(model.analysis.waits.stalls[index].longest),
            _ => None,
        };
        let waited = wait.map(|wait| wait.start_ns..wait.end_ns);
        let main = times_of(true).chain(waited).reduce(hull)?;
        // Related spans are taken in unless they would shrink the main ones to slivers.
        let all = times_of(false).fold(main.clone(), hull);
        let length = |times: &Range<i64>| times.end.saturating_sub(times.start);
        Some(if length(&all) / 4 <= length(&main) {
            all
        } else {
            main
        })
    }
}

/// The CPU can race with a later operation of its own stream only through that operation's call,
/// as when a pageable source is read early. The missing edge then ends at the call.
fn acting_part(model: Model, kind: FindingKind, earlier: Subject, later: Subject) -> Item {
    let trace = model.trace;
    if let (FindingKind::HostRace, Subject::Op(a), Subject::Op(b)) = (kind, earlier, later)
        && trace.ops[a].stream == trace.ops[b].stream
        && trace.graph_launch_of(b).is_none()
        && let Some(call) = trace.ops[b].call
    {
        return Item::Call(call);
    }
    later.into()
}
