//! One launch's arguments, with the pointers told from the numbers.

use crate::cuda::kernels::Launch;
use crate::cuda::pointers;
use crate::cuda::zones::Zones;
use crate::per_thread::per_thread;
use std::collections::BTreeMap;
use std::ops::Range;
use streamscope_format::Memory;

const WORD: u32 = 8;
/// A kernel may round a pointer or choose a path by it, so only launches that agree in this share.
const ALIGNMENT: u64 = 1024;
/// Allocations come and go, so what is known of them is forgotten after so many questions.
const MAX_QUESTIONS: u32 = 100_000;

#[derive(Default)]
struct Allocations {
    /// For each start, the end and the kind.
    known: BTreeMap<u64, (u64, Memory)>,
    questions: u32,
}

per_thread! { fn with_allocations: Allocations = Allocations::default(); }

/// What the word points into, if it is a pointer.
fn memory_at(word: u64) -> Option<Memory> {
    Zones::now().may_hold(word).then_some(())?;
    with_allocations(|allocations| {
        allocations.questions += 1;
        if allocations.questions > MAX_QUESTIONS {
            *allocations = Allocations::default();
        }
        if let Some((_, &(end, memory))) = allocations.known.range(..=word).next_back()
            && word < end
        {
            return Some(memory);
        }
        let found = Some(pointers::attributes(word)).filter(|it| it.memory != Memory::Pageable)?;
        (allocations.known).insert(found.range.address, (found.range.end(), found.memory));
        Some(found.memory)
    })
}

/// Some bytes of the arguments: for each word that has any, its position and a mask.
#[derive(Clone, Default, PartialEq)]
pub struct Selection(Vec<(u32, u64)>);

impl Selection {
    pub fn of(offsets: impl IntoIterator<Item = u32>) -> Self {
        let mut masks = BTreeMap::new();
        for offset in offsets {
            *masks.entry(offset / WORD).or_default() |= 0xff << (offset % WORD * 8);
        }
        Self(masks.into_iter().collect())
    }
}

/// What a [`Selection`] finds.
#[derive(Default)]
pub struct Selected {
    /// Equal for launches that differ only in where their pointers point.
    pub key: Vec<u64>,
    pub pointers: Vec<u64>,
    /// The CPU's use of pinned memory is judged by when a kernel ran, which only the patch sees.
    pub has_pinned: bool,
}

/// What a launch gives its kernel.
#[derive(Clone)]
pub struct Arguments {
    /// The grid, the block, the cluster and the dynamic shared memory.
    pub shape: [u32; 10],
    words: Vec<u64>,
    /// The offsets of the parameters that are larger than a word.
    pub structures: Vec<Range<u32>>,
}

impl Arguments {
    /// # Safety
    /// The launch's pointers are live.
    pub unsafe fn of(launch: &Launch, cluster: [u32; 3]) -> Option<Self> {
        let (mut packed, mut structures) = (Vec::new(), Vec::new());
        let add = |_, offset: usize, bytes: &[u8]| {
            let end = offset + bytes.len();
            packed.resize(packed.len().max(end.next_multiple_of(WORD as usize)), 0);
            packed[offset..end].copy_from_slice(bytes);
            structures.extend((bytes.len() > WORD as usize).then_some(offset as u32..end as u32));
        };
        // SAFETY: the caller's promise.
        launch.with_signature(|signature| unsafe { launch.for_all_arguments(signature, add) })?;
        let sizes = [launch.grid, launch.block, cluster];
        let size = |at| sizes.as_flattened().get(at).copied();
        Some(Self {
            shape: std::array::from_fn(|at| size(at).unwrap_or(launch.dynamic_shared_bytes)),
            words: packed
                .as_chunks()
                .0
                .iter()
                .map(|&word| u64::from_le_bytes(word))
                .collect(),
            structures,
        })
    }

    /// The number in up to four bytes of one word, unless that word is a pointer.
    pub fn number(&self, bytes: Range<u32>) -> Option<u32> {
        let word = *self.words.get((bytes.start / WORD) as usize)?;
        let mask = (1u64 << (8 * bytes.len())) - 1;
        (memory_at(word).is_none()).then_some((word >> (bytes.start % WORD * 8) & mask) as u32)
    }

    /// The offsets of the pointers with which a tensor map could begin.
    pub fn possible_maps(&self) -> impl Iterator<Item = u32> {
        let starts = (0..).step_by(WORD as usize).zip(&self.words).step_by(2);
        starts.filter_map(|(offset, &word)| memory_at(word).map(|_| offset))
    }

    pub fn select(&self, selection: &Selection) -> Selected {
        let mut found = Selected::default();
        let mut positions = Vec::new();
        for &(position, mask) in &selection.0 {
            let word = self.words.get(position as usize).copied().unwrap_or(0);
            match memory_at(word) {
                None => found.key.push(word & mask),
                Some(memory) => {
                    found.key.push(word % ALIGNMENT);
                    found.pointers.push(word);
                    found.has_pinned |= memory == Memory::Pinned;
                    positions.push(position.into());
                }
            }
        }
        found.key.push(positions.len() as u64);
        found.key.append(&mut positions);
        found
    }
}
