//! Findings and stalls.

use super::host::site_args;
use super::tracks::Content;
use super::{Event, Sink, Timeline, integer, text};
use crate::dialect::category;
use crate::source::{Place, Source};
use std::io;
use streamscope_report::Words;

impl<S: Sink> Timeline<'_, S> {
    pub(super) fn write_marks(&mut self) -> io::Result<()> {
        let words = Words::new(self.source.trace, self.source.analysis);
        self.write_findings(&words)?;
        self.write_stalls(&words)
    }

    /// An instant at the start of each operation at fault.
    fn write_findings(&mut self, words: &Words) -> io::Result<()> {
        let trace = self.source.trace;
        for (index, finding) in words.findings.iter().enumerate() {
            let name = finding.tag();
            for participant in &finding.operations {
                let place = self.source.place_of(participant.subject);
                if !self.source.has(place) {
                    continue;
                }
                let mut args = vec![
                    ("finding", integer(index + 1)),
                    ("kind", text(finding.kind.id())),
                    ("message", text(&finding.message)),
                    ("operation", text(&participant.name)),
                    ("here", text(&participant.label)),
                    ("fix", text(&finding.fix)),
                    ("count", integer(finding.count)),
                ];
                args.extend(site_args(trace, participant.stack));
                let track = self.tracks.main(self.sink, place.owner)?;
                self.sink.event(&Event::instant(
                    track,
                    place.start_ns,
                    category::FINDING,
                    &name,
                    &args,
                ))?;
            }
        }
        Ok(())
    }

    /// A slice for each wait, on a track beside that of the thread or stream that waited.
    fn write_stalls(&mut self, words: &Words) -> io::Result<()> {
        let Source {
            trace, analysis, ..
        } = self.source;
        for wait in &analysis.waits.waits {
            self.count_row();
            let place = Place::new(
                self.source.place_of(wait.waiter).owner,
                wait.start_ns,
                wait.end_ns,
            );
            if !self.source.has(place) {
                continue;
            }
            let stall = &analysis.waits.stalls[wait.stall as usize];
            let words = &words.stalls[wait.stall as usize];
            let [function, file, line] = site_args(trace, stall.stack);
            let args = [
                ("call", text(&words.call)),
                ("waited for", text(&words.waited_for)),
                function,
                file,
                line,
            ];
            let slice = self.tracks.place(self.sink, place, Content::Stalls)?;
            self.sink.event(&Event::span(
                slice,
                category::STALL,
                &format!("stall: {}", stall.cause.id()),
                &args,
            ))?;
        }
        Ok(())
    }
}
