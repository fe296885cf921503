//! Finds tensor maps among a kernel's arguments.
//!
//! Libraries build them without calling the driver, and the Sanitizer API reports loads through
//! them but not stores. NVIDIA does not document the encoding, so a candidate must pass every
//! check below, and must describe a tensor inside one allocation.
//!
//! ```text
//! word  0-1  the tensor's address
//!       2    bit 0: im2col   4-6: rank - 1   7-10: element type, numbered as in PTX's `tensormap.replace`
//!       3-6  strides of dimensions 1-4, in units of 16 bytes
//!       7    four more high bits for each stride
//!       8-12 sizes of dimensions 0-4, each less one
//! ```

use streamscope_format::Region;

const MAP_BYTES: usize = 128;
const MAP_ALIGNMENT: usize = 64;
const ELEMENT_BYTES: [u64; 13] = [1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2, 4, 4];
/// A tensor with more separate slices than this is given as a bound.
const MAX_SLICES: u64 = 256;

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
        tensors.extend(tensor);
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

    let has_box = word(13) >> 24 != 0;
    let unused_dimensions_are_empty = (rank..5).all(|dimension| size(dimension) == 1);
    if address == 0
        || address % 16 != 0
        || rank > 5
        || word(2) & 0b1110 != 0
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
