//! Calls and ranges, which share their thread's track.

use super::tracks::Content;
use super::{Arg, Event, Flow, Sink, Timeline, flag, integer, text};
use crate::dialect::{self, category};
use crate::source::{Owner, Place};
use std::cmp::Reverse;
use std::io;
use streamscope_analysis::Subject;
use streamscope_trace::{Api, CallId, Outcome, StackId, Trace};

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
        let mut ranges = trace.slices.iter().peekable();
        for (id, call) in trace.calls.iter_enumerated() {
            let order = (call.start_ns, Reverse(call.end_ns));
            while let Some(range) =
                ranges.next_if(|range| (range.start_ns, Reverse(range.end_ns)) <= order)
            {
                self.write_range(range)?;
            }
            self.write_call(id)?;
        }
        ranges.try_for_each(|range| self.write_range(range))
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

    fn write_range(&mut self, range: &streamscope_trace::Slice) -> io::Result<()> {
        self.count_row();
        let place = Place::new(Owner::Thread(range.thread), range.start_ns, range.end_ns);
        if !self.source.has(place) {
            return Ok(());
        }
        let trace = self.source.trace;
        let (category, domain) = match range.domain.map(|domain| trace.name(domain)) {
            Some(domain) if category::FRAMEWORK_RANGES.contains(&domain) => (domain, None),
            domain => (category::ANNOTATION, domain),
        };
        let args = [("domain", domain.and_then(text))];
        let slice = self.tracks.place(self.sink, place, Content::Spans)?;
        self.sink.event(&Event {
            is_instant: range.start_ns == range.end_ns && category == category::ANNOTATION,
            ..Event::span(slice, category, trace.name(range.name), &args)
        })
    }
}
