//! Joins device spans and footprints to their operations, by correlation id.

use super::Caller;
use super::facts::mode_of;
use super::memory::AddressSpace;
use crate::load::batch::Measurements;
use crate::load::clock::Clock;
use crate::*;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::Arc;
use streamscope_format::{DeviceSpan, Footprint, Precision, SpanKind};

/// From span keys to positions within a launch. Key 0 is that of a whole graph's span.
pub type NodePositions = FxHashMap<u64, u32>;

const PAGE: u32 = 32;

/// For each correlation id, its first operation. Ids come in runs, so they are kept in pages.
#[derive(Default)]
struct FirstOps {
    pages: Vec<[Option<OpId>; PAGE as usize]>,
    page_of: FxHashMap<u32, u32>,
    last_used: Option<(u32, u32)>,
}

impl FirstOps {
    #[inline]
    fn slot(&mut self, correlation: u32) -> &mut Option<OpId> {
        let number = correlation / PAGE;
        let page = match self.last_used {
            Some((last, page)) if last == number => page,
            _ => *self.page_of.entry(number).or_insert_with(|| {
                self.pages.push([None; _]);
                self.pages.len() as u32 - 1
            }),
        };
        self.last_used = Some((number, page));
        &mut self.pages[page as usize][(correlation % PAGE) as usize]
    }
}

/// The operations of a call that made several. Their spans are shared out once all are known.
struct Group {
    ops: Vec<OpId>,
    spans: Vec<(SpanKind, i64, i64)>,
    /// The operations before this one are no kernels, or have their footprints.
    next_to_measure: usize,
}

/// The operations that may yet get a span or a footprint.
#[derive(Default)]
pub struct Joins {
    first_ops: FirstOps,
    /// By first operation.
    groups: BTreeMap<OpId, Group>,
    graph_launches: FxHashMap<u32, (OpId, Arc<NodePositions>)>,
    /// Most are of the driver's own work. The rest came before their calls, by a skewed clock.
    unmatched: Measurements,
}

/// The kind of span that an operation normally gets.
fn span_kind(work: &Work) -> Option<SpanKind> {
    match work.kind {
        WorkKind::Kernel(_) | WorkKind::Opaque => Some(SpanKind::Kernel),
        WorkKind::Copy(_) => Some(SpanKind::Copy),
        WorkKind::Memset { .. } => Some(SpanKind::Memset),
        WorkKind::Graph => Some(SpanKind::Graph),
        _ => None,
    }
}

/// The driver may run a copy or a memset as a kernel. A launch's copies only load its module.
fn accepts(work: &Work, kind: SpanKind) -> bool {
    span_kind(work).is_some_and(|own| own == kind || kind == SpanKind::Kernel)
        || work.kind == WorkKind::Opaque
}

fn unite(op: &mut Op, start_ns: i64, end_ns: i64) {
    if op.timing == Timing::Timed {
        (op.start_ns, op.end_ns) = (op.start_ns.min(start_ns), op.end_ns.max(end_ns));
    } else {
        (op.start_ns, op.end_ns, op.timing) = (start_ns, end_ns, Timing::Timed);
    }
}

impl Joins {
    #[inline]
    pub fn expect(&mut self, trace: &Trace, caller: &Caller, op: OpId) {
        let slot = self.first_ops.slot(caller.correlation);
        // An id that an earlier call had has wrapped around.
        match slot.filter(|&first| trace.ops[first].call >= Some(caller.outermost)) {
            None => *slot = Some(op),
            Some(first) => {
                let group = self.groups.entry(first).or_insert_with(|| Group {
                    ops: vec![first],
                    spans: Vec::new(),
                    next_to_measure: 0,
                });
                group.ops.push(op);
            }
        }
    }

    pub fn expect_graph(&mut self, caller: &Caller, first: OpId, positions: Arc<NodePositions>) {
        *self.first_ops.slot(caller.correlation) = None;
        self.graph_launches
            .insert(caller.correlation, (first, positions));
    }

    #[inline]
    fn find(&mut self, correlation: i64, node: u64) -> Option<OpId> {
        let correlation = correlation as u32;
        self.first_ops.slot(correlation).or_else(|| {
            let (first, positions) = self.graph_launches.get(&correlation)?;
            Some((first.index() + *positions.get(&node)? as usize).into())
        })
    }

    pub fn join(
        &mut self,
        trace: &mut Builder,
        clock: Clock,
        memory: &AddressSpace,
        found: Measurements,
    ) {
        for span in found.spans {
            // CUPTI gives 0 for a time that it does not know.
            if span.start_ns == 0 || span.end_ns < span.start_ns {
                continue;
            }
            match self.find(span.correlation, span.node) {
                Some(op) => self.join_span(trace, clock, op, &span),
                None => self.unmatched.spans.push(span),
            }
        }
        for footprint in found.footprints {
            match self.find(footprint.correlation, footprint.node) {
                Some(op) => self.join_footprint(trace, memory, op, &footprint),
                None => self.unmatched.footprints.push(footprint),
            }
        }
    }

    #[inline]
    fn join_span(&mut self, trace: &mut Builder, clock: Clock, op: OpId, span: &DeviceSpan) {
        let (start_ns, end_ns) = (clock.at(span.start_ns), clock.at(span.end_ns));
        if let Some(group) = self.groups.get_mut(&op) {
            group.spans.push((span.kind, start_ns, end_ns));
        } else if accepts(trace.work(op), span.kind) {
            unite(&mut trace.ops[op], start_ns, end_ns);
        }
    }

    fn join_footprint(
        &mut self,
        trace: &mut Builder,
        memory: &AddressSpace,
        mut op: OpId,
        footprint: &Footprint,
    ) {
        let is_kernel = |op| matches!(trace.work(op).kind, WorkKind::Kernel(_));
        if let Some(group) = self.groups.get_mut(&op) {
            let mut rest = group.ops.iter().enumerate().skip(group.next_to_measure);
            let next = rest.find(|&(_, &op)| is_kernel(op) && !trace.ops[op].measured);
            group.next_to_measure = next.map_or(group.ops.len(), |(position, _)| position);
            op = next.map_or(op, |(_, &op)| op);
        }
        if !is_kernel(op) || trace.ops[op].measured {
            return;
        }
        let accesses = footprint.accesses.iter().map(|access| Access {
            region: memory.tidy(access.region),
            mode: mode_of(access.mode),
            evidence: match access.precision {
                Precision::Exact => Evidence::Known,
                Precision::Bound => Evidence::Bound,
                Precision::TensorMap => Evidence::TensorMap,
                Precision::Texture => Evidence::Texture,
                Precision::WholeSurface => Evidence::WholeSurface,
            },
        });
        // An empty bound says that the kernel touched something, nobody knows where.
        let is_telling = |a: &Access| a.region.bytes() > 0 || a.evidence == Evidence::Bound;
        let accesses = Vec::from_iter(accesses.filter(is_telling));
        trace.ops[op].accesses = trace.add_accesses(&accesses);
        trace.ops[op].measured = true;
        trace.ops[op].is_system_scoped = footprint.is_system_scoped;
        let process = trace.process_of(trace.ops[op].stream);
        trace.processes[process].reused_footprints += u64::from(footprint.is_reused);
    }

    pub fn finish(mut self, trace: &mut Builder, clock: Clock, memory: &AddressSpace) {
        let unmatched = std::mem::take(&mut self.unmatched);
        self.join(trace, clock, memory, unmatched);
        self.groups
            .into_values()
            .for_each(|group| group.share_out(trace));
    }
}

impl Group {
    fn share_out(mut self, trace: &mut Builder) {
        self.spans.sort_by_key(|&(_, start_ns, _)| start_ns);
        let of_kind = |kind| -> Vec<OpId> {
            let ops = self.ops.iter().copied();
            ops.filter(|&op| span_kind(trace.work(op)) == Some(kind))
                .collect()
        };
        let kinds = [SpanKind::Copy, SpanKind::Memset, SpanKind::Kernel];
        let [copies, memsets, mut kernels] = kinds.map(of_kind);
        if kernels.is_empty() {
            let has_spans = |kind| self.spans.iter().any(|span| span.0 == kind);
            let spanless = [(&copies, kinds[0]), (&memsets, kinds[1])].into_iter();
            let spanless = spanless.filter(|&(_, kind)| !has_spans(kind));
            kernels.extend(spanless.flat_map(|(ops, _)| ops));
            kernels.sort();
        }
        for (kind, ops) in kinds.into_iter().zip([copies, memsets, kernels]) {
            let spans = self.spans.iter().filter(|span| span.0 == kind);
            share(
                trace,
                &ops,
                &spans.map(|&(_, from, to)| (from, to)).collect::<Vec<_>>(),
            );
        }
    }
}

/// One span each, in order, if that works out. Otherwise each operation gets them all.
fn share(trace: &mut Builder, ops: &[OpId], spans: &[(i64, i64)]) {
    // The first may have got its span before the call went on to make the others.
    let ops = match ops {
        [first, rest @ ..]
            if trace.ops[*first].timing == Timing::Timed && rest.len() == spans.len() =>
        {
            rest
        }
        all => all,
    };
    let is_batch = ops.iter().any(|&op| trace.ops[op].joins_batch);
    if ops.len() == spans.len() && !is_batch {
        for (&op, &(start_ns, end_ns)) in ops.iter().zip(spans) {
            unite(&mut trace.ops[op], start_ns, end_ns);
        }
    } else if let Some(whole) = spans
        .iter()
        .copied()
        .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    {
        for &op in ops {
            unite(&mut trace.ops[op], whole.0, whole.1);
        }
    }
}
