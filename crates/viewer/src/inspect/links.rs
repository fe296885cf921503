//! The arrows of a span: call to work, record to wait, and culprit to waiter.

use super::{Anchor, Arrow, ArrowKind};
use crate::index::{Item, Model};
use streamscope_analysis::Subject;
use streamscope_analysis::waits::Wait;
use streamscope_trace::{CallId, OpId, Trace};

/// Of each sort. More would be a thicket.
const MOST_ARROWS: usize = 24;

pub fn arrows(model: Model, item: Item) -> Vec<Arrow> {
    let mut arrows = Vec::new();
    let mut join = |from: Anchor, to: Anchor, kind| arrows.push(Arrow { from, to, kind });
    let (start, end) = (|i| Anchor::start(model, i), |i| Anchor::end(model, i));
    let submission = |call: CallId, op: OpId| {
        let (call, op) = (Item::Call(call), start(Item::Op(op)));
        let time_ns = op.time_ns.min(end(call).time_ns).max(start(call).time_ns);
        (
            Anchor {
                item: call,
                time_ns,
            },
            op,
        )
    };
    let trace = model.trace;
    match item {
        Item::Op(op) => {
            if let Some((from, to)) = trace.ops[op].call.map(|call| submission(call, op)) {
                join(from, to, ArrowKind::Submits);
            }
            for (earlier, later) in order_edges(model, op).take(MOST_ARROWS) {
                let to = if matches!(later, Item::Call(_)) {
                    end(later)
                } else {
                    start(later)
                };
                join(end(Item::Op(earlier)), to, ArrowKind::Orders);
            }
        }
        Item::Call(call) => {
            for (call, op) in submitted_in(trace, call).take(MOST_ARROWS) {
                let (from, to) = submission(call, op);
                join(from, to, ArrowKind::Submits);
            }
        }
        Item::Range(_) | Item::Projection(_) => {
            let projections = model.annotations.projections.iter().enumerate();
            let pairs =
                projections.map(|(index, p)| (Item::Range(p.slice), Item::Projection(index)));
            let own = pairs.filter(|&(range, projection)| item == range || item == projection);
            for (range, projection) in own.take(MOST_ARROWS) {
                join(start(range), start(projection), ArrowKind::Submits);
            }
        }
        Item::Predicted(index) => {
            let original = model.prediction.and_then(|p| p.spans[index].original);
            if let Some(original) = original {
                join(start(original), start(item), ArrowKind::Submits);
            }
        }
        Item::Stretch(index) if !model.usage.stretches[index].0.used.is_own_work() => {
            // The call that ended the idle time.
            if let Some(Item::Op(op)) = super::pace::work_after(model, index)
                && let Some((from, to)) = trace.ops[op].call.map(|call| submission(call, op))
            {
                join(from, to, ArrowKind::Submits);
            }
        }
        _ => {}
    }
    let waits = model.analysis.waits.waits.iter();
    let caused = waits.filter(|wait| wait.culprit.map(Item::from) == Some(item));
    let waits = waits_of(model, item).iter().chain(caused).take(MOST_ARROWS);
    arrows.extend(waits.filter_map(|wait| release(model, wait)));
    arrows
}

/// The waits of an operation, or of a call or the one around it.
pub fn waits_of<'a>(model: Model<'a>, item: Item) -> &'a [Wait] {
    let waiter = match item {
        Item::Op(op) => Subject::Op(op),
        Item::Call(call) => Subject::Call(model.trace.outermost(call)),
        _ => return &[],
    };
    model.analysis.waits.of(waiter)
}

pub fn release(model: Model, wait: &Wait) -> Option<Arrow> {
    let (culprit, waiter) = (Item::from(wait.culprit?), Item::from(wait.waiter));
    let extent = model.extent(culprit);
    let anchor = |item, time_ns| Anchor { item, time_ns };
    Some(Arrow {
        from: anchor(culprit, wait.end_ns.clamp(extent.start_ns, extent.end_ns)),
        to: anchor(waiter, wait.end_ns),
        kind: ArrowKind::Releases,
    })
}

/// The operations that `outer` or a call nested in it submitted, each with its own call.
fn submitted_in(trace: &Trace, outer: CallId) -> impl Iterator<Item = (CallId, OpId)> {
    let around = trace.calls[outer];
    let later = trace.calls.iter_enumerated().skip(outer.index() + 1);
    let nested = (later.take_while(|(_, call)| call.start_ns <= around.end_ns))
        .filter(|(_, call)| call.thread == around.thread)
        .take_while(|(_, call)| call.depth > around.depth);
    let calls = outer..=nested.last().map_or(outer, |(id, _)| id);
    trace.ops.iter_enumerated().filter_map(move |(id, op)| {
        let call = op.call.filter(|call| calls.contains(call))?;
        (trace.calls[call].thread == around.thread).then_some((call, id))
    })
}

/// The edges that `op` is an end of, through an event, a value or a graph.
fn order_edges(model: Model, op: OpId) -> impl Iterator<Item = (OpId, Item)> {
    let launch = model.trace.graph_launch_of(op).into_iter();
    let in_graph = launch.flat_map(|launch| {
        let node = |position: usize| OpId::from(launch.first_op.index() + position);
        launch.nodes.iter().enumerate().flat_map(move |(at, own)| {
            (own.after.iter()).map(move |&earlier| (node(earlier as usize), Item::Op(node(at))))
        })
    });
    let links = model.analysis.links.iter();
    let all = in_graph.chain(links.map(|link| (link.signal, link.waiter.into())));
    all.filter(move |&(earlier, later)| earlier == op || later == Item::Op(op))
}
