//! A footprint relative to a launch's pointers.
//!
//! Which pointer a byte belongs to is a guess at first: the nearest below it. So a template holds
//! only for pointers that keep the distances which all its measured launches had in common. A
//! launch that breaks one is measured, and if the guess was right, those pointers are free of each
//! other from then on.

use streamscope_format::{Access, Region};

const MAX_PARTS: usize = 2048;
const MAX_ROWS: u64 = 1 << 18;
/// So many measurements must agree.
const PROOFS: u32 = 2;
/// A launch is measured again after so many reuses, and then after eight times as many, and so on.
const FIRST_AUDIT: u64 = 256;

/// What launches with one key have touched.
pub struct Template {
    /// Those of the first launch, after a null one that owns what lies below all others.
    pointers: Vec<u64>,
    /// For each pointer, the first that has always moved with it.
    leaders: Vec<usize>,
    /// For each pointer, how far its parts reach.
    reaches: Vec<u64>,
    /// As they were in the first launch, each with its pointer.
    parts: Vec<(usize, Access)>,
    agreed: u32,
    reuses: u64,
    next_audit: u64,
}

/// What a measurement says of a template.
#[derive(Debug, PartialEq)]
pub enum Fit {
    Agrees,
    /// The template made no claim to it.
    Other,
    Contradicts {
        was_reused: bool,
    },
}

/// The parts of a region before an address, and from it on.
fn split(region: Region, at: u64) -> [[Region; 2]; 2] {
    let rows = |first: u64, count: u64| {
        Region::strided(
            region.address + first * region.pitch,
            region.width,
            count,
            region.pitch,
        )
    };
    let row = ((at - region.address) / region.pitch).min(region.rows - 1);
    let start = region.address + row * region.pitch;
    let head = (at - start).min(region.width);
    [
        [rows(0, row), Region::contiguous(start, head)],
        [
            Region::contiguous(start + head, region.width - head),
            rows(row + 1, region.rows - row - 1),
        ],
    ]
}

/// The same for any two lists that have the same bytes in the same ways.
fn runs_of(accesses: &[Access]) -> Vec<(u8, u8, u64, u64)> {
    let rows = accesses.iter().flat_map(
        |&Access {
             region,
             mode,
             precision,
         }| {
            let starts = (0..region.rows).map(move |row| region.address + row * region.pitch);
            starts.map(move |start| (mode as u8, precision as u8, start, start + region.width))
        },
    );
    let mut runs = Vec::from_iter(rows);
    runs.sort_unstable();
    runs.dedup_by(|next, last| {
        let is_joined = (next.0, next.1) == (last.0, last.1) && next.2 <= last.3;
        if is_joined {
            last.3 = last.3.max(next.3);
        }
        is_joined
    });
    runs
}

fn with_null(pointers: &[u64]) -> Vec<u64> {
    [&[0], pointers].concat()
}

/// Positions, by the pointers at them.
fn rising(pointers: &[u64]) -> Vec<usize> {
    let mut order = Vec::from_iter(0..pointers.len());
    order.sort_by_key(|&at| pointers[at]);
    order
}

impl Template {
    pub fn is_too_large(accesses: &[Access]) -> bool {
        accesses.len() > MAX_PARTS
            || accesses.iter().map(|it| it.region.rows).sum::<u64>() > MAX_ROWS
    }

    pub fn new(pointers: &[u64], accesses: &[Access]) -> Self {
        let pointers = with_null(pointers);
        let (order, mut reaches) = (rising(&pointers), vec![0; pointers.len()]);
        let (mut parts, mut pending) = (Vec::new(), accesses.to_vec());
        while let Some(access) = pending.pop() {
            let above = order.partition_point(|&at| pointers[at] <= access.region.address);
            match order
                .get(above)
                .map(|&next| pointers[next])
                .filter(|&next| next < access.region.end())
            {
                Some(next) => {
                    let pieces = split(access.region, next).into_iter().flatten();
                    pending.extend(
                        pieces
                            .filter(|it| it.bytes() > 0)
                            .map(|region| Access { region, ..access }),
                    );
                }
                None => {
                    let owner = order[above - 1];
                    reaches[owner] = reaches[owner].max(access.region.end() - pointers[owner]);
                    parts.push((owner, access));
                }
            }
        }
        Self {
            leaders: vec![0; pointers.len()],
            pointers,
            reaches,
            parts,
            agreed: 1,
            reuses: 0,
            next_audit: FIRST_AUDIT,
        }
    }

    fn shifts(&self, pointers: &[u64]) -> Vec<u64> {
        let pairs = with_null(pointers).into_iter().zip(&self.pointers);
        pairs.map(|(now, &first)| now.wrapping_sub(first)).collect()
    }

    /// Whether a pointer has come to lie among another's bytes. It may mark where those end.
    fn collides(&self, pointers: &[u64], shifts: &[u64]) -> bool {
        let pointers = with_null(pointers);
        // The ends and the shifts of those that reach beyond the place in hand.
        let mut around = Vec::new();
        rising(&pointers)
            .chunk_by(|&a, &b| pointers[a] == pointers[b])
            .any(|same| {
                let place = pointers[same[0]];
                let end_of = |at: usize| place.saturating_add(self.reaches[at]);
                around.extend(same.iter().map(|&at| (end_of(at), shifts[at])));
                around.retain(|&(end, _)| place < end);
                (same.iter()).any(|&at| around.iter().any(|other| other.1 != shifts[at]))
            })
    }

    fn keeps_distances(&self, shifts: &[u64]) -> bool {
        (self.leaders.iter().zip(shifts)).all(|(&leader, &shift)| shifts[leader] == shift)
    }

    fn moved(&self, shifts: &[u64]) -> Vec<Access> {
        let moved = |&(owner, mut access): &(usize, Access)| {
            access.region.address = access.region.address.wrapping_add(shifts[owner]);
            access
        };
        self.parts.iter().map(moved).collect()
    }

    /// The footprint of a launch that need not be measured.
    pub fn reuse(&mut self, pointers: &[u64]) -> Option<Vec<Access>> {
        let shifts = self.shifts(pointers);
        if self.agreed < PROOFS
            || !self.keeps_distances(&shifts)
            || self.collides(pointers, &shifts)
        {
            return None;
        }
        self.reuses += 1;
        if self.reuses == self.next_audit {
            self.next_audit *= 8;
            return None;
        }
        Some(self.moved(&shifts))
    }

    pub fn compare(&mut self, pointers: &[u64], accesses: &[Access]) -> Fit {
        let shifts = self.shifts(pointers);
        if self.collides(pointers, &shifts) {
            return Fit::Other;
        }
        if runs_of(&self.moved(&shifts)) != runs_of(accesses) {
            return match self.keeps_distances(&shifts) {
                true => Fit::Contradicts {
                    was_reused: self.reuses > 0,
                },
                false => Fit::Other,
            };
        }
        let mut firsts = std::collections::BTreeMap::new();
        for (at, leader) in self.leaders.iter_mut().enumerate() {
            *leader = *firsts.entry((*leader, shifts[at])).or_insert(at);
        }
        self.agreed += 1;
        Fit::Agrees
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use streamscope_format::{Mode, Precision};

    fn write(region: Region) -> Access {
        Access {
            region,
            mode: Mode::Write,
            precision: Precision::Exact,
        }
    }

    #[test]
    fn a_pointer_is_free_once_a_measurement_has_seen_it_move() {
        let touched = |pointers: [u64; 2]| pointers.map(|at| write(Region::contiguous(at, 100)));
        // Two neighbours are measured as one run.
        let mut template = Template::new(&[1000, 1100], &[write(Region::contiguous(1000, 200))]);
        assert_eq!(template.reuse(&[1000, 1100]), None);
        assert_eq!(
            template.compare(&[2000, 2100], &touched([2000, 2100])),
            Fit::Agrees
        );
        assert!(template.reuse(&[3000, 3100]).is_some() && template.reuse(&[3000, 5000]).is_none());
        assert_eq!(
            template.compare(&[3000, 5000], &touched([3000, 5000])),
            Fit::Agrees
        );
        assert_eq!(
            runs_of(&template.reuse(&[9000, 4000]).unwrap()),
            runs_of(&touched([9000, 4000]))
        );
        assert_eq!(template.reuse(&[9000, 9050]), None);
        let contradicts = Fit::Contradicts { was_reused: true };
        assert_eq!(
            template.compare(&[1000, 2000], &touched([1000, 2001])),
            contradicts
        );
    }

    #[test]
    fn a_pointer_to_the_end_stays_tied_to_the_start() {
        let mut template = Template::new(&[1000, 1100], &[write(Region::contiguous(1000, 100))]);
        assert_eq!(
            template.compare(&[2000, 2100], &[write(Region::contiguous(2000, 100))]),
            Fit::Agrees
        );
        assert_eq!(
            template.compare(&[2000, 2300], &[write(Region::contiguous(2000, 300))]),
            Fit::Other
        );
        assert_eq!(template.reuse(&[2000, 2300]), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        /// The kernel's regions lie anywhere around their pointers, so the first guess is often wrong.
        #[test]
        fn what_is_reused_is_what_would_have_been_measured(
            kernel in prop::collection::vec((0..3usize, 0..900u64, 1..40u64, 1..9u64, 1..60u64), 1..4),
            launches in prop::collection::vec([0..3u64, 0..3u64, 0..3u64], 30),
        ) {
            let pointers = |choices: [u64; 3]| [0, 1, 2].map(|at| 1000 + 300 * at + 10_007 * (at + 1) * choices[at as usize]);
            let touched = |pointers: [u64; 3]| {
                let region = |&(owner, offset, width, rows, gap): &(usize, u64, u64, u64, u64)| Region::strided(pointers[owner] + offset - 200, width, rows, width + gap);
                Vec::from_iter(kernel.iter().map(region).map(write))
            };
            let first = pointers([0; 3]);
            let mut template = Template::new(&first, &touched(first));
            prop_assert_eq!(template.compare(&first, &touched(first)), Fit::Agrees);
            for pointers in launches.into_iter().map(pointers) {
                match template.reuse(&pointers) {
                    Some(reused) => prop_assert_eq!(runs_of(&reused), runs_of(&touched(pointers))),
                    None => _ = template.compare(&pointers, &touched(pointers)),
                }
            }
        }
    }
}
