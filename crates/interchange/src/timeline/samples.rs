//! Samples, as a flame chart beside each thread's track, and counters.

use super::tracks::Content;
use super::{Event, Sink, Timeline, text};
use crate::dialect::category;
use crate::source::{Owner, Place, reading_ends};
use std::io;
use streamscope_analysis::stats::sampled_spans;
use streamscope_trace::ThreadState;

impl<S: Sink> Timeline<'_, S> {
    pub(super) fn write_samples(&mut self) -> io::Result<()> {
        let trace = self.source.trace;
        for span in sampled_spans(trace, i64::MIN..i64::MAX, |_| true) {
            let place = Place::new(Owner::Thread(span.thread), span.start_ns, span.end_ns);
            if !self.source.has(place) {
                continue;
            }
            let name = match (span.frame, span.state) {
                (Some(frame), _) => trace.name(frame.function),
                (None, ThreadState::Asleep) => "(asleep)",
                (None, ThreadState::WaitingForGil) => "(waiting for the GIL)",
                (None, _) => continue,
            };
            let file = span.frame.and_then(|frame| frame.file.or(frame.module));
            let args = [("file", file.and_then(|file| text(trace.name(file))))];
            let slice = self.tracks.place(self.sink, place, Content::Samples)?;
            (self.sink).event(&Event::span(slice, category::SAMPLE, name, &args))?;
        }
        Ok(())
    }

    pub(super) fn write_counters(&mut self) -> io::Result<()> {
        let (source, trace) = (self.source, self.source.trace);
        for (reading, end_ns) in trace.counters.iter().zip(reading_ends(trace)) {
            if source.has_process(reading.process)
                && source.touches(reading.time_ns, end_ns)
                && reading.value.is_finite()
            {
                let (pid, name) = (self.tracks.pid(reading.process), trace.name(reading.name));
                let time_ns = reading.time_ns.max(source.selection.from_ns.unwrap_or(0));
                self.sink.reading(pid, name, time_ns, reading.value)?;
            }
        }
        Ok(())
    }
}
