//! Samples, as a flame chart beside each thread's track.

use super::tracks::Content;
use super::{Event, Sink, Timeline, text};
use crate::dialect::category;
use crate::source::{Owner, Place};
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
}
