//! Calls and slices, which share their thread's track.

use super::tracks::Content;
use super::{Arg, Event, Flow, Sink, Timeline, Value, flag, integer, text};
use crate::dialect::{self, category};
use crate::source::{Owner, Place};
use rustc_hash::FxHashSet;
use std::borrow::Cow;
use std::cmp::Reverse;
use std::io;
use streamscope_analysis::Subject;
use streamscope_trace::{Api, Argument, CallId, Outcome, SliceId, SliceKind, StackId, Trace};

pub fn launch_flow(call: CallId) -> Flow {
    Flow {
        category: category::LAUNCH_FLOW,
        id: dialect::correlation(call) as u64,
    }
}

pub fn site_args(trace: &Trace, stack: Option<StackId>) -> [Arg<'_>; 3] {
    let site = trace.stacks.site(stack);
    [
        (
            "function",
            site.and_then(|site| text(trace.name(site.function))),
        ),
        ("file", site.and_then(|site| text(trace.name(site.file?)))),
        (
            "line",
            site.filter(|site| site.line > 0)
                .and_then(|site| integer(site.line)),
        ),
    ]
}

impl<S: Sink> Timeline<'_, S> {
    pub(super) fn write_host(&mut self) -> io::Result<()> {
        let trace = self.source.trace;
        let forward = FxHashSet::from_iter(trace.slices.iter().filter_map(|slice| slice.forward));
        let mut slices = trace.slices.iter_enumerated().peekable();
        for (id, call) in trace.calls.iter_enumerated() {
            let order = (call.start_ns, Reverse(call.end_ns));
            while let Some((slice, _)) =
                slices.next_if(|(_, slice)| (slice.start_ns, Reverse(slice.end_ns)) <= order)
            {
                self.write_slice(slice, forward.contains(&slice))?;
            }
            self.write_call(id)?;
        }
        slices.try_for_each(|(slice, _)| self.write_slice(slice, forward.contains(&slice)))
    }

    fn write_call(&mut self, id: CallId) -> io::Result<()> {
        self.count_row();
        let (trace, place) = (self.source.trace, self.source.place_of(Subject::Call(id)));
        if !self.source.has(place) {
            return Ok(());
        }
        let call = &trace.calls[id];
        let is_outermost = call.depth == 0;
        let is_unfinished = call.outcome == Outcome::UNFINISHED;
        let has_failed = !is_unfinished && call.outcome != Outcome::SUCCESS;
        let [function, file, line] = site_args(trace, call.stack.filter(|_| is_outermost));
        // Readers expect one call for an id, and the program's own is the one that they know.
        let args = [
            (
                "correlation",
                integer(dialect::correlation(id)).filter(|_| is_outermost),
            ),
            ("result", integer(call.outcome.0).filter(|_| has_failed)),
            ("unfinished", flag(is_unfinished)),
            function,
            file,
            line,
        ];
        let category = match call.api {
            Api::Runtime => category::RUNTIME,
            Api::Driver => category::DRIVER,
        };
        let slice = self.tracks.place(self.sink, place, Content::Spans)?;
        self.sink.event(&Event {
            flow_out: self.launches[id.index()].then(|| launch_flow(id)),
            ..Event::span(slice, category, trace.name(call.name), &args)
        })
    }

    fn write_slice(&mut self, id: SliceId, has_backward: bool) -> io::Result<()> {
        self.count_row();
        let trace = self.source.trace;
        let slice = &trace.slices[id];
        let place = Place::new(Owner::Thread(slice.thread), slice.start_ns, slice.end_ns);
        if !self.source.has(place) {
            return Ok(());
        }
        let category = match slice.kind {
            SliceKind::Operator => category::OPERATOR,
            SliceKind::Function | SliceKind::Module => category::FUNCTION,
            SliceKind::GarbageCollection => category::COLLECTION,
            SliceKind::Compilation => category::COMPILATION,
            SliceKind::Range
            | SliceKind::DataLoading
            | SliceKind::OptimizerStep
            | SliceKind::Other => category::ANNOTATION,
        };
        let name: Cow<str> = match (slice.kind, trace.name(slice.name)) {
            (SliceKind::Module, name) => format!("{}{name}", dialect::MODULE_PREFIX).into(),
            (_, name) => name.into(),
        };
        let is_annotation = category == category::ANNOTATION;
        let domain = slice.domain.filter(|_| is_annotation);
        let domain = domain.map(|domain| ("domain", text(trace.name(domain))));
        let own = trace
            .arguments_of(id)
            .iter()
            .map(|own| argument(trace, own));
        let mut args = Vec::from_iter(own.chain(domain));
        let forward = slice.forward.or(has_backward.then_some(id));
        args.extend(site_args(trace, trace.slices[forward.unwrap_or(id)].stack));
        if let Some(forward) = forward {
            args.extend([
                (dialect::SEQUENCE_NUMBER, integer(forward.index())),
                (dialect::FORWARD_THREAD, integer(u8::from(forward != id))),
            ]);
        }
        let placed = self.tracks.place(self.sink, place, Content::Spans)?;
        self.sink.event(&Event {
            is_instant: slice.start_ns == slice.end_ns && is_annotation,
            ..Event::span(placed, category, &name, &args)
        })
    }
}

pub fn argument<'a>(trace: &'a Trace, argument: &Argument) -> Arg<'a> {
    use streamscope_trace::Value::*;
    let value = match argument.value {
        Null => None,
        Integer(number) => Some(Value::Integer(number)),
        Real(number) => Some(Value::Real(number.0)),
        Text(text) => Some(Value::Text(trace.name(text))),
        // A file only claims that it is JSON.
        Json(json) => {
            let json = trace.name(json);
            Some(serde_json::from_str(json).map_or(Value::Text(json), Value::Json))
        }
    };
    (trace.name(argument.name), value)
}
