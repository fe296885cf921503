//! One file of a recording, with its index.

use super::index::Index;
use super::indexer::Indexer;
use super::storage::Storage;
use crate::load::LoadError;
use crate::load::clock::Clock;
use crate::load::layout::{self, Content, Entry, Layout, Opening};
use crate::load::reader::read;
use rustc_hash::FxHashMap;
use std::io::{self, Write};
use std::ops::Range;
use streamscope_format::index::Source;
use streamscope_format::{Chunks, GpuState};

/// What is known of a file between two looks at it.
pub struct IndexedFile {
    pub storage: Storage,
    pub index: Index,
    /// Unless the file has ended, or its index was found.
    indexer: Option<Indexer>,
    leaf_rows: Option<u64>,
    pub is_saved: bool,
    /// What the file says of the run. Its sources have no chunks.
    pub layout: Layout<'static>,
    /// By time. They are not in `layout`, since each window needs few of them.
    gpu_states: Vec<GpuState>,
    /// For each of [`Self::sources`].
    pub clocks: Vec<Clock>,
}

impl IndexedFile {
    pub fn open(
        storage: Storage,
        leaf_rows: Option<u64>,
        progress: &dyn Fn(u64),
    ) -> Result<Self, LoadError> {
        // That also refuses a file which is no trace of ours.
        let indexer = Indexer::new(&storage, leaf_rows)?;
        let found = Index::find(&storage);
        let mut file = Self {
            indexer: found.is_none().then_some(indexer),
            leaf_rows,
            is_saved: found.is_some(),
            index: found.unwrap_or_default(),
            storage,
            layout: Layout::default(),
            gpu_states: Vec::new(),
            clocks: Vec::new(),
        };
        file.catch_up(progress)?;
        Ok(file)
    }

    /// Whether the file has changed.
    pub fn refresh(&mut self) -> Result<bool, LoadError> {
        let (length, known) = (self.storage.len()?, self.index.file_bytes);
        let has_only_grown =
            length >= known && self.storage.fingerprint(known)? == self.index.fingerprint;
        if has_only_grown && length == self.layout.bytes as u64 {
            return Ok(false);
        }
        if !has_only_grown || self.indexer.is_none() {
            let indexer = Indexer::new(&self.storage, self.leaf_rows)?;
            let found = Index::find(&self.storage);
            self.indexer = found.is_none().then_some(indexer);
            self.index = found.unwrap_or_default();
        }
        self.is_saved = self.indexer.is_none();
        self.catch_up(&|_| {})?;
        Ok(true)
    }

    fn catch_up(&mut self, progress: &dyn Fn(u64)) -> Result<(), LoadError> {
        let mut layout = Layout::default();
        layout.bytes = match &mut self.indexer {
            Some(indexer) => {
                indexer.advance(&mut self.index, &self.storage, progress)?;
                self.index.file_bytes as usize
            }
            None => self.storage.len()? as usize,
        };
        let directory = &self.index.directory;
        (layout.damaged_bytes, layout.is_cut) = (directory.damaged_bytes, directory.is_cut);
        for &place in &directory.run_chunks {
            let (bytes, mut opening) = (self.storage.read(place)?, Opening::default());
            match Chunks::new(&bytes).next() {
                Some(Ok(chunk)) => drop(read(&chunk, &mut opening)),
                _ => layout.damaged_bytes += bytes.len() as u64,
            }
            (opening.of_run.into_iter()).for_each(|record| layout.add_run_record(record));
        }
        for source in &directory.sources {
            layout.push(layout::Source {
                chunks: Vec::new(),
                is_sampled: source.is_sampled,
                stand_ins: Vec::new(),
                process: source.process.clone(),
                first_ns: source.first_ns,
            });
        }
        layout.settle();
        // Only symbols follow the end of a run.
        if layout.ending.is_some() && !layout.symbols.is_empty() {
            self.indexer = None;
        }
        self.gpu_states = std::mem::take(&mut layout.gpu_states);
        self.layout = layout;
        Ok(())
    }

    /// In the order of a layout's.
    pub fn sources(&self) -> impl Iterator<Item = &Source> + Clone {
        let all = self.index.directory.sources.iter();
        let recorded = all.clone().filter(|source| !source.is_sampled);
        recorded.chain(all.filter(|source| source.is_sampled))
    }

    pub fn clocks(&self) -> impl Iterator<Item = Clock> + Clone {
        self.clocks.iter().copied()
    }

    /// Each source has all of its definitions and nothing else, so ids are the same in any window.
    pub fn definitions(&self, windows: &[Range<i64>]) -> Layout<'_> {
        let mut layout: Layout = self.layout.clone();
        layout.gpu_states = self.gpu_states(windows);
        for (target, source) in layout.sources_mut().zip(self.sources()) {
            let chunks =
                (source.definitions.iter()).flat_map(|&blob| self.index.blobs.chunks(blob));
            target.chunks.extend(chunks.map(|chunk| Entry {
                content: Content::Stored(chunk),
                follows_loss: false,
                place: 0.0,
            }));
        }
        layout
    }

    /// Those in the windows, and enough of the others to show how the whole run went.
    fn gpu_states(&self, windows: &[Range<i64>]) -> Vec<GpuState> {
        const SPREAD_STATES: usize = 4096;
        let (all, Some(clock)) = (&self.gpu_states, self.clocks.first()) else {
            return Vec::new();
        };
        let before = |time_ns| all.partition_point(|state| clock.at(state.time_ns) < time_ns);
        let mut is_kept = vec![false; all.len()];
        for window in windows {
            is_kept[before(window.start)..before(window.end).max(before(window.start))].fill(true);
        }
        let (stride, mut counts) = (
            all.len() / SPREAD_STATES + 1,
            FxHashMap::<_, usize>::default(),
        );
        let kept = all.iter().zip(is_kept).filter(|(state, is_kept)| {
            let count = counts.entry(state.uuid).or_default();
            *count += 1;
            *is_kept || (*count - 1).is_multiple_of(stride)
        });
        kept.map(|(state, _)| *state).collect()
    }

    pub fn save_index_beside(&self) -> io::Result<()> {
        let Some(path) = self.storage.index_beside() else {
            return Ok(());
        };
        // Whatever has the name is replaced, and not written through.
        _ = std::fs::remove_file(&path);
        let written = self.index.write(&mut std::fs::File::create_new(&path)?);
        written.inspect_err(|_| _ = std::fs::remove_file(&path))
    }

    /// In one write, as any chunk is appended.
    pub fn append_index(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut bytes = Vec::new();
        self.index.write(&mut bytes)?;
        out.write_all(&bytes)
    }
}
