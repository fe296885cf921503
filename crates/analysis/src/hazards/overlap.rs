//! Exact intersection of strided regions.

use streamscope_trace::Region;

fn normal(region: Region) -> Region {
    Region::strided(region.address, region.width, region.rows, region.pitch)
}

/// The first byte of `region` in `start..end`.
fn first_within(region: Region, start: u64, end: u64) -> Option<u64> {
    let mut first = start.max(region.address);
    if region.rows > 1 {
        let into_row = (first - region.address) % region.pitch;
        if into_row >= region.width {
            first = first.saturating_add(region.pitch - into_row);
        }
    }
    (first < end.min(region.end())).then_some(first)
}

fn gcd(a: u64, b: u64) -> u64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// The lowest address that is in both. It takes constant time unless the pitches differ.
pub fn first_common(a: Region, b: Region) -> Option<u64> {
    let (a, b) = (normal(a), normal(b));
    if a.rows == 1 {
        return first_within(b, a.address, a.end());
    } else if b.rows == 1 {
        return first_within(a, b.address, b.end());
    }
    let (coarse, fine) = if a.pitch >= b.pitch { (a, b) } else { (b, a) };
    let first_row =
        (first_within(coarse, fine.address, fine.end())? - coarse.address) / coarse.pitch;
    // After this many rows the two patterns line up as before. The first row may be a partial one.
    let period = fine.pitch / gcd(coarse.pitch, fine.pitch);
    (first_row..coarse.rows)
        .take(period.saturating_add(1) as usize)
        .map(|row| {
            coarse
                .address
                .saturating_add(row.saturating_mul(coarse.pitch))
        })
        .take_while(|&start| start < fine.end())
        .find_map(|start| first_within(fine, start, start.saturating_add(coarse.width)))
}

/// Every byte of `inner` is plainly in `outer`.
pub fn covers(outer: Region, inner: Region) -> bool {
    let (outer, inner) = (normal(outer), normal(inner));
    let spans = outer.address <= inner.address && inner.end() <= outer.end();
    let same_rows = || {
        outer.pitch == inner.pitch
            && (inner.address - outer.address) % outer.pitch + inner.width <= outer.width
    };
    spans && (outer.rows == 1 || same_rows())
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::collections::BTreeSet;

    fn region() -> impl Strategy<Value = Region> {
        (0..60u64, 0..7u64, 0..14u64, 0..20u64).prop_map(|(address, width, rows, pitch)| Region {
            address,
            width,
            rows,
            pitch,
        })
    }

    fn bytes(region: Region) -> BTreeSet<u64> {
        let starts = (0..region.rows).map(|row| region.address + row * region.pitch);
        starts
            .flat_map(|start| start..start + region.width)
            .collect()
    }

    proptest! {
        #![proptest_config(crate::seeded(4000))]

        #[test]
        fn agrees_with_sets_of_bytes(a in region(), b in region()) {
            prop_assert_eq!(first_common(a, b), bytes(a).intersection(&bytes(b)).next().copied());
            prop_assert!(!covers(a, b) || bytes(b).is_subset(&bytes(a)));
        }
    }

    #[test]
    fn a_trillion_alternate_elements_are_told_apart_at_once() {
        let every_other = |first| Region::strided(first, 4, 1 << 40, 8);
        assert_eq!(first_common(every_other(0), every_other(4)), None);
        assert_eq!(first_common(every_other(0), every_other(16)), Some(16));
    }
}
