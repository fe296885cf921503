//! Finds tensor maps among a kernel's arguments.
//!
//! Libraries build them without calling the driver, and the Sanitizer API reports loads through
//! them but not stores. NVIDIA does not document the encoding, so a candidate must pass every
//! check below, and must describe a tensor inside one allocation.
//!
//! ```text
//! word  0-1  the tensor's address
//!       2    bits 0-1: kind  4-6: rank - 1   7-10: element type, numbered as in PTX's `tensormap.replace`
//!       3-6  strides of dimensions 1-4, in units of 16 bytes
//!       7    four more high bits for each stride
//!       8-12 sizes of dimensions 0-4, each less one
//!       13   bits 24-31: the box's width, less one
//! ```

use streamscope_format::Region;

/// The driver's type has 128 bytes, but cuBLAS and cuDNN pass only the half that the hardware reads.
const MAP_BYTES: usize = 64;
/// Maps are aligned to 64 bytes in the constant bank, where the arguments start at a multiple of 16.
const MAP_ALIGNMENT: usize = 16;
const ELEMENT_BYTES: [u64; 13] = [1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2, 4, 4];
/// A tensor with more separate slices than this is given as a bound.
const MAX_SLICES: u64 = 256;

/// The bytes that one tensor map describes.
#[derive(Debug, Clone, PartialEq)]
pub struct Tensor {
    pub address: u64,
    pub regions: Vec<Region>,
    /// The regions have no byte that is not the tensor's.
    pub is_tight: bool,
}

/// `offset` is where the argument lies in the block of arguments, and `allocation_at` gives the
/// device allocation that holds an address.
pub fn find(
    offset: usize,
    argument: &[u8],
    allocation_at: impl Fn(u64) -> Option<Region>,
) -> Vec<Tensor> {
    let mut rest = argument
        .get(offset.next_multiple_of(MAP_ALIGNMENT) - offset..)
        .unwrap_or_default();
    let mut tensors = Vec::new();
    while let Some(candidate) = rest.first_chunk() {
        let fits = |tensor: &Tensor| {
            allocation_at(tensor.address)
                .is_some_and(|holder| tensor.regions.iter().all(|r| r.end() <= holder.end()))
        };
        let tensor = decode(candidate).filter(fits);
        rest = &rest[if tensor.is_some() {
            MAP_BYTES
        } else {
            MAP_ALIGNMENT
        }..];
        tensors.extend(tensor.filter(|tensor| !tensors.contains(tensor)));
    }
    tensors
}

fn decode(map: &[u8; MAP_BYTES]) -> Option<Tensor> {
    let word = |index: usize| u64::from(u32::from_le_bytes(map.as_chunks().0[index]));
    let (address, rank) = (word(0) | word(1) << 32, (word(2) >> 4 & 7) as usize + 1);
    let element_bytes = *ELEMENT_BYTES.get((word(2) >> 7 & 15) as usize)?;
    let size = |dimension: usize| word(8 + dimension) + 1;
    let stride = |dimension: usize| {
        (word(2 + dimension) | (word(7) >> (4 * (dimension - 1)) & 15) << 32) << 4
    };

    let has_box = ((word(13) >> 24) + 1) * element_bytes % 16 == 0;
    let unused_dimensions_are_empty = (rank..5).all(|dimension| size(dimension) == 1);
    if address == 0
        || address % 16 != 0
        || rank > 5
        || word(2) & 0b1100 != 0
        || word(7) >> 16 != 0
        || !has_box
        || !unused_dimensions_are_empty
    {
        return None;
    }
    let mut outer: Vec<(u64, u64)> = (1..rank)
        .map(|d| (stride(d), size(d)))
        .filter(|&(stride, size)| stride > 0 && size > 1)
        .collect();
    outer.sort_unstable();
    let mut regions = vec![Region::contiguous(address, size(0) * element_bytes)];
    let mut is_tight = true;
    for (stride, size) in outer {
        regions = match regions[..] {
            [one] if one.rows == 1 => vec![Region::strided(address, one.width, size, stride)],
            [one] if one.pitch.checked_mul(one.rows) == Some(stride) => vec![Region {
                rows: one.rows.checked_mul(size)?,
                ..one
            }],
            _ if regions.len() as u64 * size <= MAX_SLICES => (0..size)
                .flat_map(|index| {
                    regions.iter().map(move |r| Region {
                        address: r.address.saturating_add(index * stride),
                        ..*r
                    })
                })
                .collect(),
            _ => {
                is_tight = false;
                let end = regions
                    .iter()
                    .map(Region::end)
                    .max()?
                    .checked_add((size - 1).checked_mul(stride)?)?;
                vec![Region::contiguous(address, end - address)]
            }
        };
    }
    Some(Tensor {
        address,
        regions,
        is_tight,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const ADDRESS: u64 = 0x7f61_5a00_0000;

    /// Words 2 to 14 of what `cuTensorMapEncodeTiled` made on an H200, for bf16 tensors.
    const MATRIX: [u32; 13] = [0x46510, 0x40, 0, 0, 0, 0, 0x5f, 6, 0, 0, 0, 0xf00_0000, 3];
    const VOLUME: [u32; 13] = [
        0x40520, 0x40, 0x400, 0, 0, 0, 0x5f, 6, 4, 0, 0, 0xf00_0000, 0x203,
    ];

    fn found(words: [u32; 13], allocated_bytes: u64) -> Vec<Vec<Region>> {
        let mut argument = vec![0; 48];
        argument.extend(
            ADDRESS
                .to_le_bytes()
                .into_iter()
                .chain(words.into_iter().flat_map(u32::to_le_bytes)),
        );
        argument.resize(200, 0);
        let allocation_at =
            |address| (address == ADDRESS).then_some(Region::contiguous(ADDRESS, allocated_bytes));
        find(0, &argument, allocation_at)
            .into_iter()
            .map(|tensor| tensor.regions)
            .collect()
    }

    #[test]
    fn a_map_gives_the_rows_of_its_tensor() {
        let slice = |index: u64| Region::strided(ADDRESS + index * 0x4000, 96 * 2, 7, 1024);
        assert_eq!(found(MATRIX, 1 << 20), [[slice(0)]]);
        assert_eq!(found(VOLUME, 1 << 20), [[0, 1, 2, 3, 4].map(slice)]);
    }

    #[test]
    fn cublas_leaves_a_stride_in_a_dimension_of_one() {
        let words = [
            0x46522,
            0x100,
            0,
            0x1000_0000,
            0,
            0,
            0x7ff,
            0x7ff,
            0,
            0,
            0,
            0x3f00_0000,
            0x1f,
        ];
        assert_eq!(
            found(words, 8 << 20),
            [[Region::contiguous(ADDRESS, 8 << 20)]]
        );
    }

    #[test]
    fn maps_may_lie_back_to_back_and_repeat() {
        let map = |words: [u32; 13]| {
            [
                &ADDRESS.to_le_bytes()[..],
                &words.map(u32::to_le_bytes).concat(),
                &[0; 4],
            ]
            .concat()
        };
        let argument = [MATRIX, VOLUME, MATRIX].map(map).concat();
        let tensors = find(0, &argument, |_| Some(Region::contiguous(ADDRESS, 1 << 20)));
        assert_eq!(
            tensors
                .iter()
                .map(|tensor| tensor.regions.len())
                .collect::<Vec<_>>(),
            [1, 5]
        );
    }

    #[test]
    fn a_bare_pointer_or_a_tensor_too_big_for_its_allocation_is_no_map() {
        assert!(found([0; 13], 1 << 20).is_empty());
        assert!(found(MATRIX, 4096).is_empty());
    }
}
