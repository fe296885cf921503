//! The accesses that later work might still be unordered with.
//!
//! Every access of a trace is known beforehand, so the layout is fixed: one cell per distinct
//! access, in clusters of cells whose spans overlap. Most clusters have two or three. In a cluster
//! the cells of each mode form an implicit interval tree, and each subtree names, if it can, one
//! operation that follows all its entries. A search skips what it is known to follow, so its cost
//! follows the unordered overlaps and not the history of the buffer.

use super::overlap::first_common;
use crate::order::walk::{Stamp, Walk};
use smallvec::SmallVec;
use std::cmp::Reverse;
use std::num::NonZeroU64;
use std::ops::Range;
use streamscope_trace::{Access, Mode, Region};

pub const MODES: [Mode; 4] = [Mode::Read, Mode::Write, Mode::Atomic, Mode::Unknown];

/// One access is compared with at most this many unordered ones of each mode, so that thousands of
/// operations that all race with each other do not cost millions of pairs.
pub const MOST_HITS: usize = 32;

/// A cell with no more entries than this is pruned at every access.
const FEW: usize = 4;

/// An index into the cells of a [`Shadow`].
pub type CellId = u32;

/// Who is looking: an operation, or else the host.
#[derive(Clone, Copy)]
pub struct Viewpoint<'a> {
    pub walk: &'a Walk<'a>,
    pub op: Option<Stamp>,
}

impl Viewpoint<'_> {
    #[inline]
    pub fn knows(self, stamp: Stamp) -> bool {
        match self.op {
            Some(_) => self.walk.knows(stamp),
            None => self.walk.host_knows(stamp),
        }
    }

    #[inline]
    fn follows(self, summary: Summary) -> bool {
        match summary {
            Summary::Empty => true,
            Summary::UpTo(stamp) => self.knows(stamp),
            Summary::Mixed => false,
        }
    }

    /// A summary of entries that this viewpoint follows.
    fn summary(self) -> Summary {
        match self.op {
            Some(op) => Summary::UpTo(op),
            None if self.walk.is_knowledge_common() => Summary::Empty,
            None => Summary::Mixed,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Summary {
    /// No entry that the host has not seen finish.
    Empty,
    /// Whatever follows this operation follows every entry.
    UpTo(Stamp),
    Mixed,
}

struct Cell {
    access: Access,
    subtree_end: u64,
    /// Where the first rows of the subtree end, if all its regions are strided with one pitch. It
    /// tells columns of a matrix apart, whose spans all overlap.
    first_rows_end: Option<NonZeroU64>,
    cluster: u32,
    /// Earliest first.
    entries: SmallVec<[Stamp; 2]>,
    prune_at: u32,
    own: Summary,
    subtree: Summary,
}

struct Cluster {
    span: Range<u64>,
    /// Where the cells of each mode begin, and where the last end.
    bounds: [u32; MODES.len() + 1],
}

impl Cluster {
    fn cells(&self, mode: Mode) -> Range<usize> {
        self.bounds[mode as usize] as usize..self.bounds[mode as usize + 1] as usize
    }
}

/// An earlier access that overlaps the one looked for and is unordered with it.
#[derive(Clone, Copy)]
pub struct Hit {
    pub stamp: Stamp,
    pub access: Access,
    pub address: u64,
}

/// A question to the shadow: which earlier accesses to a region are unordered with a viewpoint?
pub struct Search<'a> {
    pub region: Region,
    pub from: Viewpoint<'a>,
    pub hits: &'a mut Vec<Hit>,
    /// The search stops when `hits` is this long.
    pub limit: usize,
}

/// The earlier accesses of a process, by address.
#[derive(Default)]
pub struct Shadow {
    cells: Vec<Cell>,
    clusters: Vec<Cluster>,
}

fn middle(cells: &Range<usize>) -> usize {
    cells.start.midpoint(cells.end)
}

impl Shadow {
    /// Also returns the cell of each access.
    pub fn new(accesses: &[Access]) -> (Self, Vec<CellId>) {
        let mut order: Vec<u32> = (0..accesses.len() as u32).collect();
        let access = |index: &u32| &accesses[*index as usize];
        order.sort_unstable_by_key(|index| access(index).region.address);
        let (mut shadow, mut cell_of) = (Self::default(), vec![0; accesses.len()]);
        let mut rest = &mut order[..];
        while let Some(first) = rest.first().map(access) {
            let mut span = first.region.address..first.region.end();
            let overlapping = rest[1..].iter().map(access).take_while(|next| {
                let overlaps = next.region.address < span.end;
                if overlaps {
                    span.end = span.end.max(next.region.end());
                }
                overlaps
            });
            let size = 1 + overlapping.count();
            let members;
            (members, rest) = rest.split_at_mut(size);
            members.sort_unstable_by_key(|index| {
                let access = access(index);
                (access.mode, access.region, access.evidence)
            });
            let first_cell = shadow.cells.len();
            for equal in members.chunk_by(|a, b| access(a) == access(b)) {
                let cell = shadow.push_cell(*access(&equal[0]));
                equal
                    .iter()
                    .for_each(|&index| cell_of[index as usize] = cell);
            }
            shadow.close_cluster(span, first_cell);
        }
        (shadow, cell_of)
    }

    fn push_cell(&mut self, access: Access) -> CellId {
        self.cells.push(Cell {
            access,
            subtree_end: access.region.end(),
            first_rows_end: NonZeroU64::new(
                access.region.address.saturating_add(access.region.width),
            )
            .filter(|_| access.region.rows > 1),
            cluster: self.clusters.len() as u32,
            entries: SmallVec::new(),
            prune_at: 0,
            own: Summary::Empty,
            subtree: Summary::Empty,
        });
        self.cells.len() as CellId - 1
    }

    fn close_cluster(&mut self, span: Range<u64>, first_cell: usize) {
        let cells = &self.cells[first_cell..];
        let bounds = std::array::from_fn(|mode| {
            (first_cell + cells.partition_point(|cell| (cell.access.mode as usize) < mode)) as u32
        });
        let cluster = Cluster { span, bounds };
        for mode in MODES {
            self.measure(cluster.cells(mode));
        }
        self.clusters.push(cluster);
    }

    /// Widens each cell's bounds to those of its subtree, and returns the root.
    fn measure(&mut self, cells: Range<usize>) -> Option<usize> {
        let root = (!cells.is_empty()).then(|| middle(&cells))?;
        for half in [cells.start..root, root + 1..cells.end] {
            if let Some(child) = self.measure(half) {
                let Cell {
                    access,
                    subtree_end,
                    first_rows_end,
                    ..
                } = self.cells[child];
                let cell = &mut self.cells[root];
                cell.subtree_end = cell.subtree_end.max(subtree_end);
                let has_same_pitch = access.region.pitch == cell.access.region.pitch;
                let ends = cell
                    .first_rows_end
                    .zip(first_rows_end)
                    .filter(|_| has_same_pitch);
                cell.first_rows_end = ends.map(|(ours, theirs)| ours.max(theirs));
            }
        }
        Some(root)
    }

    pub fn access(&self, cell: CellId) -> Access {
        self.cells[cell as usize].access
    }

    pub fn clusters_of(&self, cell: CellId) -> Range<usize> {
        let cluster = self.cells[cell as usize].cluster as usize;
        cluster..cluster + 1
    }

    pub fn clusters_in(&self, region: Region) -> Range<usize> {
        let first = self
            .clusters
            .partition_point(|c| c.span.end <= region.address);
        first
            ..self
                .clusters
                .partition_point(|c| c.span.start < region.end())
    }

    pub fn insert(&mut self, id: CellId, stamp: Stamp, walk: &Walk) {
        let from = Viewpoint {
            walk,
            op: Some(stamp),
        };
        let extended = |summary| match from.follows(summary) {
            true => Summary::UpTo(stamp),
            false => Summary::Mixed,
        };
        let cell = &mut self.cells[id as usize];
        // What is unordered with an entry that this one follows is unordered with this one too.
        if from.follows(cell.own) {
            cell.entries.clear();
        } else if cell.entries.len() <= FEW || cell.entries.len() >= cell.prune_at as usize {
            cell.prune(from);
        }
        cell.entries.push(stamp);
        cell.own = match cell.entries.len() {
            1 => Summary::UpTo(stamp),
            _ => Summary::Mixed,
        };
        let mut cells = self.clusters[cell.cluster as usize].cells(cell.access.mode);
        loop {
            let root = middle(&cells);
            self.cells[root].subtree = extended(self.cells[root].subtree);
            match root.cmp(&(id as usize)) {
                std::cmp::Ordering::Less => cells.start = root + 1,
                std::cmp::Ordering::Greater => cells.end = root,
                std::cmp::Ordering::Equal => break,
            }
        }
    }

    #[inline]
    pub fn search(&mut self, clusters: Range<usize>, mode: Mode, search: &mut Search) {
        for cluster in clusters {
            let cells = self.clusters[cluster].cells(mode);
            if !cells.is_empty() {
                self.search_tree(cells, search);
            }
        }
    }

    fn is_apart(&self, cells: &Range<usize>, region: Region) -> bool {
        let root = &self.cells[middle(cells)];
        let (start, pitch) = (
            self.cells[cells.start].access.region.address,
            root.access.region.pitch,
        );
        let misses_columns = |first_rows_end: NonZeroU64| {
            let rows = (root.subtree_end - start).div_ceil(pitch.max(1));
            let hull = Region::strided(start, first_rows_end.get() - start, rows, pitch);
            first_common(hull, region).is_none()
        };
        root.subtree_end <= region.address
            || start >= region.end()
            || root.first_rows_end.is_some_and(misses_columns)
    }

    /// Returns the summary of the subtree, which it improves where it can.
    fn search_tree(&mut self, cells: Range<usize>, search: &mut Search) -> Summary {
        if cells.is_empty() {
            return Summary::Empty;
        }
        let (root, from) = (middle(&cells), search.from);
        let summary = self.cells[root].subtree;
        if from.follows(summary)
            || self.is_apart(&cells, search.region)
            || search.hits.len() >= search.limit
        {
            return summary;
        }
        let parts = [
            self.search_tree(root + 1..cells.end, search),
            self.cells[root].search(search),
            self.search_tree(cells.start..root, search),
        ];
        if parts == [Summary::Empty; 3] {
            self.cells[root].subtree = Summary::Empty;
        } else if summary == Summary::Mixed && parts.iter().all(|&part| from.follows(part)) {
            self.cells[root].subtree = from.summary();
        }
        self.cells[root].subtree
    }

    /// Drops the accesses to memory whose life has ended.
    pub fn forget(&mut self, region: Region) {
        for cluster in self.clusters_in(region) {
            for mode in MODES {
                self.forget_tree(self.clusters[cluster].cells(mode), region);
            }
        }
    }

    /// Returns whether the subtree is empty now.
    fn forget_tree(&mut self, cells: Range<usize>, region: Region) -> bool {
        if cells.is_empty() || self.cells[middle(&cells)].subtree == Summary::Empty {
            return true;
        } else if self.is_apart(&cells, region) {
            return false;
        }
        let root = middle(&cells);
        let left = self.forget_tree(cells.start..root, region);
        let right = self.forget_tree(root + 1..cells.end, region);
        let cell = &mut self.cells[root];
        if first_common(cell.access.region, region).is_some() {
            cell.entries.clear();
            cell.own = Summary::Empty;
        }
        if left && right && cell.own == Summary::Empty {
            cell.subtree = Summary::Empty;
        }
        cell.subtree == Summary::Empty
    }
}

impl Cell {
    fn prune(&mut self, from: Viewpoint) {
        self.entries.retain(|&mut stamp| !from.knows(stamp));
        if self.entries.len() > FEW {
            self.entries
                .sort_unstable_by_key(|stamp| (stamp.lane, Reverse(stamp.node)));
            self.entries.dedup_by_key(|stamp| stamp.lane);
            self.entries.sort_unstable();
        }
        self.prune_at = 2 * self.entries.len() as u32;
    }

    fn search(&mut self, search: &mut Search) -> Summary {
        let (from, access) = (search.from, self.access);
        if !from.follows(self.own)
            && let Some(address) = first_common(access.region, search.region)
        {
            let mut unordered = self
                .entries
                .iter()
                .rev()
                .filter(|&&s| !from.knows(s))
                .peekable();
            if unordered.peek().is_some() {
                let room = search.limit.saturating_sub(search.hits.len());
                search.hits.extend(unordered.take(room).map(|&stamp| Hit {
                    stamp,
                    access,
                    address,
                }));
            } else if from.walk.is_knowledge_common()
                && self
                    .entries
                    .iter()
                    .all(|&stamp| from.walk.host_knows(stamp))
            {
                self.own = Summary::Empty;
            } else if self.own == Summary::Mixed {
                self.own = from.summary();
            }
        }
        self.own
    }
}
