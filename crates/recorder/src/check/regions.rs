//! Packs runs of touched bytes into few regions, without adding a byte.

use streamscope_format::Region;

/// Takes runs in rising order. Touching runs are joined, and evenly spaced ones become rows.
#[derive(Default)]
pub struct Packer {
    regions: Vec<Region>,
    /// It may still grow, so it is not a row yet.
    open_run: Option<(u64, u64)>,
}

impl Packer {
    pub fn push_run(&mut self, start: u64, end: u64) {
        match &mut self.open_run {
            Some((open_start, open_end)) if (*open_start..=*open_end).contains(&start) => {
                *open_end = end.max(*open_end)
            }
            _ => {
                self.close_run();
                self.open_run = Some((start, end));
            }
        }
    }

    pub fn push_region(&mut self, region: Region) {
        let mut row = 0;
        while row < region.rows {
            let start = region.address + row * region.pitch;
            self.push_run(start, start + region.width);
            row += 1;
            // Once the rows are seen to continue the last region, all but the final one join it at once.
            let continues = |last: &&mut Region| {
                last.rows > 1
                    && (last.width, last.pitch) == (region.width, region.pitch)
                    && last.address + last.rows * last.pitch == start
            };
            let is_whole_row = self.open_run == Some((start, start + region.width));
            if let Some(last) = self
                .regions
                .last_mut()
                .filter(continues)
                .filter(|_| is_whole_row && row < region.rows)
            {
                last.rows += region.rows - row;
                self.open_run = Some((region.end() - region.width, region.end()));
                return;
            }
        }
    }

    fn close_run(&mut self) {
        let Some((start, end)) = self.open_run.take() else {
            return;
        };
        match self
            .regions
            .last_mut()
            .filter(|last| last.width == end - start && start > last.end())
        {
            Some(last) if last.rows == 1 => (last.rows, last.pitch) = (2, start - last.address),
            Some(last) if last.address + last.rows * last.pitch == start => last.rows += 1,
            _ => self.regions.push(Region::contiguous(start, end - start)),
        }
    }

    pub fn finish(mut self) -> Vec<Region> {
        self.close_run();
        self.regions
    }
}

/// Bit `n` stands for the `n`th element from `base`. It gives up once it has more than `most` regions.
pub fn of_bitmap(base: u64, element_bytes: u64, words: &[u64], most: usize) -> Option<Vec<Region>> {
    let mut packer = Packer::default();
    for (index, mut word) in (0..).zip(words.iter().copied()) {
        let address = |bit: u32| base + (index * 64 + u64::from(bit)) * element_bytes;
        while word != 0 {
            let first = word.trailing_zeros();
            let end = first + (word >> first).trailing_ones();
            packer.push_run(address(first), address(end));
            word &= u64::MAX.checked_shl(end).unwrap_or(0);
        }
        if packer.regions.len() > most {
            return None;
        }
    }
    Some(packer.finish())
}

/// Two rows are no pattern: they are two buffers that happen to be of one size.
pub fn split_pairs(regions: Vec<Region>) -> impl Iterator<Item = Region> {
    regions.into_iter().flat_map(|region| {
        let row = |index| {
            Some(Region::contiguous(
                region.address + index * region.pitch,
                region.width,
            ))
        };
        if region.rows == 2 {
            [row(0), row(1)]
        } else {
            [Some(region), None]
        }
        .into_iter()
        .flatten()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use std::collections::BTreeSet;

    const PAGE_WORDS: usize = 2;

    fn bytes_of(regions: impl IntoIterator<Item = Region>) -> BTreeSet<u64> {
        regions
            .into_iter()
            .flat_map(|r| {
                (0..r.rows)
                    .flat_map(move |row| (0..r.width).map(move |x| r.address + row * r.pitch + x))
            })
            .collect()
    }

    /// Packs each page alone and then the pages together, as the collector does.
    fn pack_by_page(bytes: &BTreeSet<u64>) -> Vec<Region> {
        let mut words = vec![0u64; bytes.last().map_or(0, |last| *last as usize / 64 + 1)];
        bytes
            .iter()
            .for_each(|byte| words[*byte as usize / 64] |= 1 << (byte % 64));
        let mut whole = Packer::default();
        for (page, words) in words.chunks(PAGE_WORDS).enumerate() {
            of_bitmap((page * PAGE_WORDS * 64) as u64, 1, words, usize::MAX)
                .unwrap()
                .into_iter()
                .for_each(|region| whole.push_region(region));
        }
        whole.finish()
    }

    fn region() -> impl Strategy<Value = Region> {
        (0..600u64, 1..70u64, 1..60u64, 1..9u64).prop_map(|(address, width, rows, gap)| {
            Region::strided(address, width, rows, width + gap)
        })
    }

    #[test]
    fn a_bit_is_a_whole_element() {
        assert_eq!(
            of_bitmap(1000, 4, &[0b101010], 1).unwrap(),
            [Region::strided(1004, 4, 3, 8)]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn packing_keeps_exactly_the_bytes(regions in prop::collection::vec(region(), 0..4)) {
            let bytes = bytes_of(regions);
            prop_assert_eq!(bytes_of(split_pairs(pack_by_page(&bytes))), bytes);
        }

        #[test]
        fn a_column_is_one_region_across_pages(column in region()) {
            prop_assert_eq!(pack_by_page(&bytes_of([column])), [column]);
        }

        #[test]
        fn overlapping_regions_lose_nothing(mut regions in prop::collection::vec(region(), 0..4)) {
            regions.sort();
            let mut packer = Packer::default();
            regions.iter().for_each(|&region| packer.push_region(region));
            prop_assert_eq!(bytes_of(packer.finish()), bytes_of(regions));
        }
    }
}
