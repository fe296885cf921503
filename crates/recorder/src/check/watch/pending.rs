//! Which pinned pages have work pending, and what would tell the program that it is done.
//!
//! This is a cheap overestimate of the order that the analysis computes: a watch may end too
//! early, and never too late.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use std::collections::BTreeMap;
use std::ops::Range;
use streamscope_format::{Region, Stream, StreamKind};

/// Each watch splits a mapping of the kernel's, and costs a little on every call.
const MAX_WATCHES: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Protection {
    Open,
    ReadOnly,
    NoAccess,
}

pub struct Watch {
    pub pages: Range<u64>,
    protection: Protection,
    /// The streams, events and host functions that come after the work.
    streams: SmallVec<[Stream; 2]>,
    events: SmallVec<[u64; 2]>,
    host_functions: SmallVec<[u64; 2]>,
    /// Through the legacy stream, every blocking stream may come after it.
    precedes_blocking: bool,
}

impl Watch {
    fn precedes(&self, stream: Stream) -> bool {
        let is_blocking = |stream: &Stream| stream.kind != StreamKind::NonBlocking;
        self.streams.iter().any(|known| known.id == stream.id)
            || (self.precedes_blocking && is_blocking(&stream))
            || (stream.kind == StreamKind::Legacy && self.streams.iter().any(is_blocking))
    }
}

struct Pinned {
    end: u64,
    /// Nothing else lies in the rest of its last page.
    owns_padding: bool,
}

pub struct Watches {
    page_bytes: u64,
    protect: fn(Range<u64>, Protection),
    pinned: BTreeMap<u64, Pinned>,
    watches: Vec<Watch>,
    distrusted: FxHashSet<u32>,
    host_functions_running: u32,
    syncs: u64,
}

impl Watches {
    pub fn new(page_bytes: u64, protect: fn(Range<u64>, Protection)) -> Self {
        Self {
            page_bytes,
            protect,
            pinned: BTreeMap::new(),
            watches: Vec::new(),
            distrusted: FxHashSet::default(),
            host_functions_running: 0,
            syncs: 0,
        }
    }

    pub fn add_pinned(&mut self, address: u64, bytes: u64, owns_padding: bool) {
        self.pinned.insert(
            address,
            Pinned {
                end: address + bytes,
                owns_padding: owns_padding && address.is_multiple_of(self.page_bytes),
            },
        );
    }

    pub fn remove_pinned(&mut self, address: u64) {
        if let Some(Pinned { end, .. }) = self.pinned.remove(&address) {
            self.release(|watch| watch.pages.start < end && address < watch.pages.end);
        }
    }

    fn pinned_at(&self, address: u64) -> Option<&Pinned> {
        self.pinned
            .range(..=address)
            .next_back()
            .map(|(_, pinned)| pinned)
            .filter(|pinned| address < pinned.end)
    }

    pub fn is_pinned(&self, address: u64) -> bool {
        self.pinned_at(address).is_some()
    }

    pub fn forbids_reading(&self, address: u64) -> bool {
        self.watches
            .iter()
            .any(|watch| watch.protection == Protection::NoAccess && watch.pages.contains(&address))
    }

    /// Counts the times that the program may have learnt of finished work.
    pub fn syncs(&self) -> u64 {
        self.syncs
    }

    /// Says whether the region is pinned and goes wholly unwatched for sharing its pages.
    pub fn watch(&mut self, stream: Stream, region: Region, protection: Protection) -> bool {
        let Some(pinned) = self
            .pinned_at(region.address)
            .filter(|_| !self.distrusted.contains(&stream.id))
        else {
            return false;
        };
        let mut shares_pages = true;
        let (limit, owns_padding) = (pinned.end, pinned.owns_padding);
        for start in
            (0..region.rows.min(MAX_WATCHES as u64)).map(|row| region.address + row * region.pitch)
        {
            let end = (start + region.width).min(limit);
            let end = if owns_padding && end == limit {
                end.next_multiple_of(self.page_bytes)
            } else {
                end / self.page_bytes * self.page_bytes
            };
            let pages = start.next_multiple_of(self.page_bytes)..end;
            shares_pages &= pages.is_empty();
            if !pages.is_empty() && self.watches.len() < MAX_WATCHES {
                let (streams, precedes_blocking) = (
                    [stream].into_iter().collect(),
                    stream.kind == StreamKind::Legacy,
                );
                self.watches.push(Watch {
                    pages: pages.clone(),
                    protection,
                    streams,
                    events: SmallVec::new(),
                    host_functions: SmallVec::new(),
                    precedes_blocking,
                });
                self.apply(&pages);
            }
        }
        shares_pages
    }

    /// Gives the pages the protection that their watches ask for.
    fn apply(&self, pages: &Range<u64>) {
        let overlaps =
            |watch: &&Watch| watch.pages.start < pages.end && pages.start < watch.pages.end;
        for protection in [Protection::ReadOnly, Protection::NoAccess]
            .into_iter()
            .filter(|_| self.host_functions_running == 0)
        {
            let mut done = 0..0;
            for watch in self
                .watches
                .iter()
                .filter(|watch| watch.protection == protection)
                .filter(overlaps)
            {
                let shared = watch.pages.start.max(pages.start)..watch.pages.end.min(pages.end);
                if std::mem::replace(&mut done, shared.clone()) != shared {
                    (self.protect)(shared, protection);
                }
            }
        }
    }

    /// Says whether there was any such watch.
    pub fn release(&mut self, is_over: impl Fn(&Watch) -> bool) -> bool {
        self.syncs += 1;
        let mut released: Vec<_> = self
            .watches
            .extract_if(.., |watch| is_over(watch))
            .map(|watch| watch.pages)
            .collect();
        released.dedup();
        for pages in &released {
            (self.protect)(pages.clone(), Protection::Open);
            self.apply(pages);
        }
        !released.is_empty()
    }

    fn after(&mut self, stream: Stream) -> impl Iterator<Item = &mut Watch> {
        self.watches
            .iter_mut()
            .filter(move |watch| watch.precedes(stream))
    }

    pub fn note_use(&mut self, stream: Stream) {
        if stream.kind == StreamKind::Legacy {
            self.after(stream)
                .for_each(|watch| watch.precedes_blocking = true);
        }
    }

    pub fn stream_synced(&mut self, stream: Stream) {
        if self.distrusted.contains(&stream.id) {
            self.release(|_| true);
        } else {
            self.release(|watch| watch.precedes(stream));
        }
    }

    pub fn event_synced(&mut self, event: u64) {
        self.release(|watch| watch.events.contains(&event));
    }

    pub fn event_recorded(&mut self, stream: Stream, event: u64) {
        self.after(stream)
            .filter(|watch| !watch.events.contains(&event))
            .for_each(|watch| watch.events.push(event));
        self.release_crowded();
    }

    pub fn event_awaited(&mut self, stream: Stream, event: u64) {
        let newly_before = |watch: &&mut Watch| {
            watch.events.contains(&event) && watch.streams.iter().all(|known| known.id != stream.id)
        };
        self.watches
            .iter_mut()
            .filter(newly_before)
            .for_each(|watch| watch.streams.push(stream));
        self.note_use(stream);
    }

    pub fn host_function_submitted(&mut self, stream: Stream, token: u64) {
        self.note_use(stream);
        self.after(stream)
            .for_each(|watch| watch.host_functions.push(token));
        self.release_crowded();
    }

    pub fn host_function_runs(&mut self, token: u64, begins: bool) {
        self.host_functions_running = self
            .host_functions_running
            .saturating_add_signed(if begins { 1 } else { -1 });
        self.release(|watch| watch.host_functions.contains(&token));
        for watch in &self.watches {
            if begins {
                (self.protect)(watch.pages.clone(), Protection::Open)
            } else {
                self.apply(&watch.pages)
            }
        }
    }

    /// From now on the stream's order is not known to us.
    pub fn distrust(&mut self, stream: Stream) {
        self.distrusted.insert(stream.id);
        self.release(|_| true);
    }

    /// Keeps memory bounded for a program that never waits.
    fn release_crowded(&mut self) {
        let is_crowded =
            |watch: &Watch| watch.events.len() + watch.host_functions.len() > MAX_WATCHES;
        if self.watches.iter().any(is_crowded) {
            self.release(is_crowded);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Protection::{NoAccess, Open, ReadOnly};
    use std::cell::Cell;

    const PAGE: u64 = 100;
    const BUFFER: Region = Region {
        address: 100,
        width: 250,
        rows: 1,
        pitch: 250,
    };

    thread_local! {
        static PAGES: Cell<[Protection; 5]> = const { Cell::new([Open; 5]) };
    }

    fn stream(id: u32, kind: StreamKind) -> Stream {
        Stream {
            id,
            context: 1,
            kind,
            priority: 0,
            number: id,
        }
    }

    fn with_buffer(owns_padding: bool) -> Watches {
        let mut watches = Watches::new(PAGE, |range, protection| {
            let mut pages = PAGES.get();
            pages[(range.start / PAGE) as usize..(range.end / PAGE) as usize].fill(protection);
            PAGES.set(pages);
        });
        PAGES.set([Open; 5]);
        watches.add_pinned(BUFFER.address, BUFFER.width, owns_padding);
        watches
    }

    #[test]
    fn a_page_with_other_bytes_on_it_stays_open() {
        let own = stream(1, StreamKind::NonBlocking);
        with_buffer(true).watch(own, BUFFER, NoAccess);
        assert_eq!(PAGES.get(), [Open, NoAccess, NoAccess, NoAccess, Open]);
        with_buffer(false).watch(own, BUFFER, NoAccess);
        assert_eq!(PAGES.get(), [Open, NoAccess, NoAccess, Open, Open]);
        with_buffer(true).watch(own, Region::contiguous(101, 240), NoAccess);
        assert_eq!(PAGES.get(), [Open, Open, NoAccess, Open, Open]);
    }

    #[test]
    fn only_a_sync_that_follows_the_work_releases_it() {
        let [own, other] = [1, 2].map(|id| stream(id, StreamKind::NonBlocking));
        let mut watches = with_buffer(true);
        watches.event_recorded(own, 7);
        watches.watch(own, BUFFER, ReadOnly);
        watches.event_synced(7);
        watches.stream_synced(other);
        watches.stream_synced(stream(3, StreamKind::Legacy));
        assert_eq!(PAGES.get()[1], ReadOnly);
        watches.event_recorded(own, 8);
        watches.event_awaited(other, 8);
        watches.stream_synced(other);
        assert_eq!(PAGES.get(), [Open; 5]);
    }

    #[test]
    fn order_passes_through_the_legacy_stream() {
        let [own, other] = [1, 2].map(|id| stream(id, StreamKind::Blocking));
        let mut watches = with_buffer(true);
        watches.watch(own, BUFFER, NoAccess);
        watches.note_use(stream(3, StreamKind::Legacy));
        watches.stream_synced(other);
        assert_eq!(PAGES.get(), [Open; 5]);
    }

    #[test]
    fn releasing_one_watch_leaves_the_other_in_force() {
        let [down, up] = [1, 2].map(|id| stream(id, StreamKind::NonBlocking));
        let mut watches = with_buffer(true);
        watches.watch(down, BUFFER, NoAccess);
        watches.watch(up, Region::contiguous(100, 100), ReadOnly);
        assert_eq!(PAGES.get()[1], NoAccess);
        watches.stream_synced(down);
        assert_eq!(PAGES.get(), [Open, ReadOnly, Open, Open, Open]);
    }

    #[test]
    fn a_host_function_finds_every_page_open_and_ends_the_watches_before_it() {
        let own = stream(1, StreamKind::NonBlocking);
        let mut watches = with_buffer(true);
        watches.watch(own, Region::contiguous(100, 100), NoAccess);
        watches.host_function_submitted(own, 5);
        watches.watch(own, Region::contiguous(200, 100), ReadOnly);
        watches.host_function_runs(5, true);
        assert_eq!(PAGES.get(), [Open; 5]);
        watches.host_function_runs(5, false);
        assert_eq!(PAGES.get(), [Open, Open, ReadOnly, Open, Open]);
    }
}
