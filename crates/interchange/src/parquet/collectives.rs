//! The table of collectives: a row for each rank's part in one.

use super::tables::{placed, site};
use super::writer::{Table, integer, text};
use crate::source::{Owner, Place, Source};
use streamscope_analysis::Subject;

pub fn collectives(source: Source<'_>) -> Table<'_> {
    let (trace, all) = (source.trace, &*source.analysis.collectives);
    let part = move |row: usize| &all.parts[row];
    let meeting = move |row| all.meeting(part(row));
    let place = move |row| match (part(row).op, part(row).thread) {
        (Some(op), _) => source.place_of(Subject::Op(op)),
        (None, thread) => {
            let thread = thread.expect("a part without a kernel is a call of some thread");
            Place::new(
                Owner::Thread(thread),
                part(row).call.start,
                part(row).call.end,
            )
        }
    };
    let if_matched =
        move |row, ns: i64| (meeting(row).last.and(part(row).span.as_ref())).map(|_| ns);
    let mut table = placed(source, all.parts.len(), place);
    table.columns.extend([
        integer("duration_ns", move |row| {
            part(row).span.as_ref().map(|span| span.end - span.start)
        }),
        integer("device", move |row| {
            Some(trace.devices[part(row).device?].ordinal)
        }),
        text("name", move |row| Some(part(row).kind.name())),
        integer("communicator", move |row| Some(meeting(row).communicator)),
        integer("number", move |row| meeting(row).number),
        integer("ranks", move |row| all.size(meeting(row))),
        integer("peer", move |row| part(row).peer),
        integer("bytes", move |row| part(row).bytes),
        integer("met_ns", move |row| if_matched(row, meeting(row).met_ns?)),
        integer("transfer_ns", move |row| {
            if_matched(row, meeting(row).transfer_ns)
        }),
        integer("waited_ns", move |row| if_matched(row, part(row).waited_ns)),
        integer("waited_for", move |row| {
            Some(trace.rank_of(all.part(part(row).waited_for?).process))
        }),
        integer("overlapped_ns", move |row| {
            part(row)
                .span
                .as_ref()
                .and(source.analysis.ranks.overlapped_ns.get(row).copied())
        }),
    ]);
    table
        .columns
        .extend(site(source, move |row| trace.ops[part(row).op?].stack));
    table
}
