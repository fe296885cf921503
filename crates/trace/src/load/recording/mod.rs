//! A recording that is too big to load whole, and is read through its index.
//!
//! The [`indexer`] groups each source's chunks into leaves, and sums those up in a tree. A node has
//! what is [`lasting`] in its leaves, and their outline in [`pieces`]. So [`windows`] of time load
//! from their own leaves and a few nodes, and an [`outline`] of any stretch from a few nodes alone.

mod cut;
mod file;
mod index;
mod indexer;
mod lasting;
mod launches;
mod outline;
mod packer;
mod pieces;
mod prune;
mod scan;
mod storage;
mod windows;

pub use storage::Storage;

use super::batch::Batch;
use super::clock::{self, Clock};
use super::layout::Layout;
use super::workers::in_order;
use super::{LoadError, Loader, Pace, Survey};
use crate::{Builder, Host, HostId, Table, Trace};
use file::IndexedFile;
use rustc_hash::FxHashMap;
use std::io::{self, Write};
use std::ops::Range;
use streamscope_format::Record;
use streamscope_format::index::{Leaf, Source};
use windows::Windows;

/// A view with no more rows than this is loaded as it is.
const DETAIL_ROWS: u64 = 500_000;
/// An outline with more pieces than this is made coarser.
const OUTLINE_ROWS: usize = 400_000;

/// The files of one run. Times are from the start of the run, as in a [`Trace`].
pub struct Recording {
    files: Vec<IndexedFile>,
    /// For each source, the sums before each of its leaves and after the last.
    profiles: Vec<Vec<Sums>>,
    adopted: Table<HostId, Host>,
}

#[derive(Clone, Copy)]
struct Sums {
    time_ns: i64,
    rows: u64,
    ops: u64,
}

/// A window of one process alone.
#[derive(Debug, Clone)]
pub struct Closeup {
    pub host: HostId,
    pub pid: u32,
    pub times: Range<i64>,
}

/// What to draw for a stretch of time.
pub struct View {
    pub trace: Trace,
    /// Its rows only stand for the real ones: each is as long as those were together, and is named
    /// after the longest.
    pub is_outline: bool,
}

impl Recording {
    /// Indexes the files that have no index. `progress` hears the share done, from 0 to 1.
    pub fn open(files: Vec<Storage>, progress: &dyn Fn(f64)) -> Result<Self, LoadError> {
        Self::with_leaves_of(files, None, progress)
    }

    /// With `leaf_rows`, a new index has leaves of that size, so that a test's file has many.
    pub fn with_leaves_of(
        storages: Vec<Storage>,
        leaf_rows: Option<u64>,
        progress: &dyn Fn(f64),
    ) -> Result<Self, LoadError> {
        let total = (storages.iter().map(Storage::len)).sum::<Result<u64, _>>()?;
        let (mut files, mut done) = (Vec::new(), 0);
        for storage in storages {
            let report = |bytes| progress(((done + bytes) as f64 / total as f64).min(1.0));
            let file = IndexedFile::open(storage, leaf_rows, &report)?;
            done += file.layout.bytes as u64;
            files.push(file);
        }
        let mut recording = Self {
            files,
            profiles: Vec::new(),
            adopted: Table::new(),
        };
        recording.line_up();
        Ok(recording)
    }

    /// Takes in what the files have gained, and says whether there was anything. Ids may change
    /// then, and added symbols are gone.
    pub fn refresh(&mut self) -> Result<bool, LoadError> {
        let has_changed = (self.files.iter_mut()).try_fold(false, |any, f| Ok(f.refresh()? | any));
        self.line_up();
        has_changed
    }

    /// Takes over the ranks of one of its traces, and by how much that has moved each host's clock.
    /// Ids and times may change then.
    pub fn adopt(&mut self, trace: &Trace) {
        let mut ranks = FxHashMap::default();
        for process in trace.processes.iter().filter(|p| p.rank.is_some()) {
            ranks.insert((process.host, process.pid), process.rank);
        }
        let shift_ns = |host: &Host| host.alignment.map_or(0, |alignment| alignment.shift_ns);
        for file in &mut self.files {
            for (source, clock) in file.layout.sources_mut().zip(&file.clocks) {
                if let Some(process) = &mut source.process {
                    let shift_ns = trace.hosts.get(clock.host).map_or(0, shift_ns);
                    process.unix_ns = process.unix_ns.saturating_add(shift_ns);
                    process.rank = *ranks
                        .get(&(clock.host, process.pid))
                        .unwrap_or(&process.rank);
                }
            }
        }
        self.adopted = trace.hosts.clone();
        self.line_up();
    }

    /// By how much [`Self::adopt`] has moved a host's clock.
    pub fn shift_ns(&self, host: HostId) -> i64 {
        let alignment = self.adopted.get(host).and_then(|host| host.alignment);
        alignment.map_or(0, |alignment| alignment.shift_ns)
    }

    /// Whether [`Self::adopt`] could tell it anything.
    pub fn lacks_ranks_or_clocks(&self) -> bool {
        let recorded = self
            .files
            .iter()
            .flat_map(|file| file.layout.processes.iter().zip(file.clocks()));
        let all = Vec::from_iter(
            recorded
                .map(|(source, clock)| (source.process.as_ref().and_then(|p| p.rank), clock.host)),
        );
        all.len() > 1
            && (all.iter().all(|one| one.0 == all[0].0) || all.iter().any(|one| one.1 != all[0].1))
    }

    fn line_up(&mut self) {
        let layouts = Vec::from_iter(self.files.iter().map(|file| &file.layout));
        let mut clocks = clock::line_up(&mut Builder::default(), &layouts).into_iter();
        for file in &mut self.files {
            file.clocks = clocks
                .by_ref()
                .take(file.layout.sources().count())
                .collect();
        }
        let profile = |(source, clock): (&Source, Clock)| {
            let (time_ns, rows, ops) = (clock.at(source.first_ns), 0, 0);
            let mut sums = vec![Sums { time_ns, rows, ops }];
            for leaf in &source.leaves {
                let before = sums[sums.len() - 1];
                sums.push(Sums {
                    time_ns: clock.at(leaf.until_ns + 1).max(before.time_ns),
                    rows: before.rows.saturating_add(leaf.rows),
                    ops: before.ops.saturating_add(leaf.ops),
                });
            }
            sums
        };
        self.profiles = self.sources().map(profile).collect();
    }

    fn sources(&self) -> impl Iterator<Item = (&Source, Clock)> {
        (self.files.iter()).flat_map(|file| file.sources().zip(file.clocks()))
    }

    /// Puts the index of each file that had none beside it, where that can be done.
    pub fn save_indexes(&mut self) {
        for file in self.files.iter_mut().filter(|file| !file.is_saved) {
            file.is_saved = file.save_index_beside().is_ok();
        }
    }

    /// Writes what is to be appended to the one file, to give it its index.
    pub fn append_index(&self, out: &mut dyn Write) -> io::Result<()> {
        match &self.files[..] {
            [file] if !file.is_saved && !file.index.directory.is_cut => file.append_index(out),
            _ => Ok(()),
        }
    }

    /// What there is to symbolise in each file.
    pub fn surveys(&self) -> impl Iterator<Item = Survey> {
        (self.files.iter()).map(|file| Survey::of(&file.definitions(&[])))
    }

    /// A process without a rank counts as rank 0.
    pub fn has_rank(&self, rank: u32) -> bool {
        let mut processes = self.files.iter().flat_map(|file| &file.layout.processes);
        processes.any(|source| source.process.as_ref().and_then(|p| p.rank).unwrap_or(0) == rank)
    }

    /// Asks `resolve` for the symbols and source lines of each file that has none.
    pub fn add_missing_symbols(&mut self, mut resolve: impl FnMut(Survey) -> Vec<Record>) {
        for file in (self.files.iter_mut()).filter(|file| file.layout.symbols.is_empty()) {
            let records = resolve(Survey::of(&file.definitions(&[])));
            (records.into_iter()).for_each(|record| file.layout.add_run_record(record));
        }
    }

    /// From the start of the run to just after its end.
    pub fn times(&self) -> Range<i64> {
        let ends = self.sources().flat_map(|(source, clock)| {
            let roots = index::cover(source, 0..source.leaves.len());
            let drawn = roots.map(|(level, position)| source.levels[level][position].end_ns);
            let last = source.leaves.last().map(|leaf| leaf.until_ns);
            drawn.chain(last).map(move |end_ns| clock.at(end_ns))
        });
        0..ends.max().unwrap_or(0) + 1
    }

    /// How many processes made CUDA calls.
    pub fn processes(&self) -> usize {
        self.sources()
            .filter(|(source, _)| !source.is_sampled)
            .count()
    }

    /// About how many calls, operations and other rows the whole run comes to.
    pub fn rows(&self) -> u64 {
        self.rows_before(i64::MAX)
    }

    pub fn rows_in(&self, times: &Range<i64>) -> u64 {
        (self.rows_before(times.end)).saturating_sub(self.rows_before(times.start))
    }

    /// Rows are taken to be spread evenly over their leaf.
    pub fn rows_before(&self, time_ns: i64) -> u64 {
        let before = self.profiles.iter().map(|sums| {
            let passed = sums.partition_point(|sums| sums.time_ns <= time_ns);
            match (sums[..passed].last(), sums.get(passed)) {
                (Some(last), Some(next)) => {
                    let share =
                        (time_ns - last.time_ns) as f64 / (next.time_ns - last.time_ns) as f64;
                    last.rows + (share * (next.rows - last.rows) as f64) as u64
                }
                (last, _) => last.map_or(0, |last| last.rows),
            }
        });
        before.fold(0, u64::saturating_add)
    }

    /// The first time before which there are this many rows, or else the end of the run.
    pub fn time_after(&self, rows: u64) -> i64 {
        self.first_time(|time_ns| self.rows_before(time_ns) >= rows)
    }

    /// A time in which the last `count` operations were all submitted.
    pub fn time_of_last_ops(&self, count: u64) -> Range<i64> {
        // Those of every leaf that begins by then, or that ends by then.
        let before = |time_ns: i64, leaves_more: usize| {
            let each = self.profiles.iter().map(|sums| {
                let passed = sums.partition_point(|sums| sums.time_ns <= time_ns);
                let position = (passed + leaves_more).min(sums.len());
                sums[..position].last().map_or(0, |sums| sums.ops)
            });
            each.fold(0, u64::saturating_add)
        };
        let all = before(i64::MAX, 0);
        let start_ns = self.first_time(|time_ns| before(time_ns, 1) > all.saturating_sub(count));
        let end_ns = self.first_time(|time_ns| before(time_ns, 0) >= all);
        start_ns.min(end_ns)..end_ns
    }

    fn first_time(&self, has_come: impl Fn(i64) -> bool) -> i64 {
        let ends = self.profiles.iter().filter_map(|sums| sums.last());
        let (mut low, mut high) = (0, ends.map(|sums| sums.time_ns).max().unwrap_or(0));
        while low < high {
            match low.midpoint(high) {
                middle if has_come(middle) => high = middle,
                middle => low = middle + 1,
            }
        }
        low
    }

    /// What was called or submitted in these windows, with what outlasts the time around them.
    /// Processes, threads, streams and stacks have the same ids whatever the windows.
    pub fn load(&self, windows: &[Range<i64>]) -> Result<Trace, LoadError> {
        self.load_with(windows, &[])
    }

    /// Like [`Self::load`], with more of some processes.
    pub fn load_with(&self, windows: &[Range<i64>], more: &[Closeup]) -> Result<Trace, LoadError> {
        let mut trace = load(&self.layouts(windows, more)?)?;
        let excerpt = trace.excerpt.get_or_insert_default();
        if excerpt.windows.is_empty() {
            excerpt.windows = merged(windows);
        }
        Ok(trace)
    }

    fn layouts(
        &self,
        windows: &[Range<i64>],
        more: &[Closeup],
    ) -> Result<Vec<Layout<'_>>, LoadError> {
        let windows = merged(windows);
        let mut sources = Vec::new();
        for file in &self.files {
            sources.extend(file.sources().zip(file.clocks()).map(|(source, clock)| {
                let id = (clock.host, source.process.as_ref().map_or(0, |p| p.pid));
                let more = more.iter().filter(|one| (one.host, one.pid) == id);
                let all = Vec::from_iter(more.map(|one| &one.times).chain(&windows).cloned());
                let own = |w: &Range<i64>| clock.monotonic(w.start)..clock.monotonic(w.end);
                (
                    file,
                    source,
                    Windows(merged(&all).iter().map(own).collect()),
                )
            }));
        }
        let needed = sources.iter().flat_map(|(file, source, windows)| {
            let leaves = source.leaves.iter().filter(|leaf| windows.need(leaf));
            leaves.map(move |leaf| (*file, windows, leaf))
        });
        let clip = |(file, windows, leaf): &(&IndexedFile, &Windows, &Leaf)| {
            windows.clip(&file.storage, leaf)
        };
        let clipped = in_order(&Vec::from_iter(needed), clip, |all| {
            all.collect::<Result<Vec<_>, _>>()
        })?;
        let mut layouts = Vec::from_iter(self.files.iter().map(|file| file.definitions(&windows)));
        if let Some(layout) = layouts.first_mut() {
            layout.damaged_bytes += clipped.iter().map(|leaf| leaf.damaged_bytes).sum::<u64>();
        }
        let mut clipped = clipped.into_iter();
        let targets = layouts.iter_mut().flat_map(Layout::sources_mut);
        for (target, (file, source, windows)) in targets.zip(&sources) {
            (target.chunks).extend(windows.entries(source, &file.index.blobs, &mut clipped));
        }
        Ok(layouts)
    }

    /// All that ran in `times`, for a picture that is `pixels` wide.
    pub fn view(&self, times: Range<i64>, pixels: usize) -> Result<View, LoadError> {
        let is_outline = self.rows_in(&times) > DETAIL_ROWS;
        let trace = match is_outline {
            true => self.outline(times, pixels)?,
            false => self.load(&self.windows_for(times))?,
        };
        Ok(View { trace, is_outline })
    }

    /// `times`, and the earlier times at which work was submitted that ran in it.
    pub fn windows_for(&self, times: Range<i64>) -> Vec<Range<i64>> {
        let mut windows = vec![times.clone()];
        for (source, clock) in self.sources() {
            let queued = source.leaves.iter().map(|leaf| {
                let start_ns = clock
                    .at(leaf.from_ns)
                    .max(times.start.saturating_sub(leaf.lag_ns));
                start_ns..times.start.min(clock.at(leaf.until_ns) + 1)
            });
            windows.extend(queued.filter(|window| !window.is_empty()));
        }
        merged(&windows)
    }

    /// A trace of stand-ins, however few the real rows are.
    pub fn outline(&self, times: Range<i64>, pixels: usize) -> Result<Trace, LoadError> {
        let length_ns = times
            .end
            .min(self.times().end)
            .saturating_sub(times.start.max(0));
        // So many processes get a row or less each, and so need less of each lane.
        let pixels = pixels.min(OUTLINE_ROWS / 4 / self.processes().max(1));
        let pixel_ns = (length_ns / pixels.max(1) as i64).max(1);
        let mut sources = Vec::new();
        for file in &self.files {
            sources.extend(
                file.sources()
                    .zip(file.clocks())
                    .map(|source| (file, source)),
            );
        }
        let pick = |(file, (source, clock)): &(&IndexedFile, (&Source, Clock))| {
            let times = clock.monotonic(times.start)..clock.monotonic(times.end);
            outline::pieces(source, &file.index.blobs, &times, pixel_ns)
        };
        let mut pieces = in_order(&sources, pick, |all| Vec::from_iter(all));
        let count = |all: &[pieces::Pieces]| all.iter().map(pieces::Pieces::len).sum::<usize>();
        let mut pixel_ns = pixel_ns;
        while count(&pieces) > OUTLINE_ROWS && pixel_ns < length_ns {
            pixel_ns *= 2;
            pieces.iter_mut().for_each(|pieces| pieces.thin(pixel_ns));
        }
        let may_spread = (OUTLINE_ROWS / count(&pieces).max(1)) as i64;
        let mut layouts = Vec::from_iter(self.files.iter().map(|file| file.definitions(&[])));
        let targets = layouts.iter_mut().flat_map(Layout::sources_mut);
        for ((target, (_, (source, _))), pieces) in targets.zip(&sources).zip(pieces) {
            target.stand_ins = outline::stand_ins(&pieces, pixel_ns, may_spread);
            let end = Batch {
                checkpoint_ns: source
                    .leaves
                    .iter()
                    .rev()
                    .find_map(|leaf| leaf.checkpoint_ns),
                ..Batch::default()
            };
            target.chunks.push(windows::picked(end, false));
        }
        load(&layouts)
    }
}

fn load(layouts: &[Layout]) -> Result<Trace, LoadError> {
    let loaded = Loader::new(&Vec::from_iter(layouts)).run(Pace::ByProcess, &|_| {})?;
    Ok(loaded.expect("only streaming can run ahead"))
}

/// Disjoint and by time.
fn merged(windows: &[Range<i64>]) -> Vec<Range<i64>> {
    let from_start = windows.iter().map(|window| window.start.max(0)..window.end);
    let mut windows = Vec::from_iter(from_start.filter(|window| !window.is_empty()));
    windows.sort_unstable_by_key(|window| window.start);
    windows.dedup_by(|later, earlier| {
        let touches = later.start <= earlier.end;
        if touches {
            earlier.end = earlier.end.max(later.end);
        }
        touches
    });
    windows
}
