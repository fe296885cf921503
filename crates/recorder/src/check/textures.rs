//! What a kernel touches through texture and surface objects, which no patch is told of.
//!
//! A handle is a small number like any other, so the kernel's code must say which argument is one:
//!
//! ```text
//! bits 0-8    the operation
//!      9-11   where its handle is. 5: in the word of bank 0 that bits 40-53 count (to sm_89)
//!                                  7: in the uniform register of bits 40-45, which a load has filled
//! ```

use crate::cuda::kernels::{Launch, Signature};
use crate::cuda::textures::{self, Handle, Resource};
use crate::journal;
use streamscope_format::{Access, Mode, NoticeKind, Precision, Region};

const ULDC: u64 = 0xab9;
const LDCU: u64 = 0x7ac;
/// Where the arguments begin in bank 0: up to sm_89, on sm_90, and from sm_100 on.
const ARGUMENTS: [u64; 3] = [0x160, 0x210, 0x380];

/// The instructions that use one handle in one way.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Use {
    /// Of the handle among the arguments. None if it is computed, or comes from memory.
    offset: Option<u64>,
    is_surface: bool,
    mode: Mode,
}

/// A word of a launch's arguments that equals the handle of a live object.
#[derive(Clone, Copy)]
pub struct Candidate {
    offset: u64,
    is_surface: bool,
    resource: Resource,
    /// The launch has a thread for each element.
    is_filled: bool,
}

/// `code` has the low half of each instruction.
pub fn uses_in(code: &[u64]) -> Vec<Use> {
    let (mut uses, mut uniform) = (Vec::new(), [None; 64]);
    for &instruction in code {
        let field = |first: u32, bits: u32| instruction >> first & ((1 << bits) - 1);
        let argument_at =
            |offset: u64, first: u64| offset.checked_sub(first).filter(|_| field(54, 5) == 0);
        let target = field(16, 6) as usize;
        let (is_surface, mode) = match (field(0, 12), field(0, 9)) {
            (_, 0x160..=0x167 | 0x16c | 0x16d) => (false, Mode::Read),
            (_, 0x197..=0x19a) => (true, Mode::Read),
            (_, 0x19b..=0x19e) => (true, Mode::Write),
            (opcode, operation) => {
                match opcode {
                    ULDC => uniform[target] = argument_at(field(38, 16), ARGUMENTS[1]),
                    LDCU => uniform[target] = argument_at(field(37, 17), ARGUMENTS[2]),
                    // Any other operation of the uniform unit.
                    _ if operation >> 7 == 1 => uniform[target] = None,
                    _ => {}
                }
                continue;
            }
        };
        let offset = match field(9, 3) {
            5 => argument_at(field(40, 14) * 4, ARGUMENTS[0]),
            7 => uniform[field(40, 6) as usize],
            _ => None,
        };
        uses.push(Use {
            offset,
            is_surface,
            mode,
        });
    }
    uses.sort_unstable();
    uses.dedup();
    uses
}

/// # Safety
/// The launch's pointers are live, and `signature` is its function's.
pub unsafe fn candidates(launch: &Launch, signature: &Signature) -> Vec<Candidate> {
    let mut found = Vec::new();
    let Some(context) = textures::current_context() else {
        return found;
    };
    let threads = launch
        .grid
        .iter()
        .chain(&launch.block)
        .fold(1u64, |product, &size| product.saturating_mul(size.into()));
    let inspect = |_, offset: usize, bytes: &[u8]| {
        let first = offset.next_multiple_of(size_of::<u64>());
        let words = bytes
            .get(first - offset..)
            .unwrap_or_default()
            .as_chunks()
            .0;
        for (&word, offset) in words.iter().zip((first as u64..).step_by(size_of::<u64>())) {
            for is_surface in [false, true] {
                let number = u64::from_ne_bytes(word);
                found.extend(
                    textures::get(Handle {
                        context,
                        number,
                        is_surface,
                    })
                    .map(|resource| Candidate {
                        offset,
                        is_surface,
                        resource,
                        is_filled: threads.saturating_mul(resource.element_bytes)
                            >= resource.region.bytes(),
                    }),
                );
            }
        }
    };
    // SAFETY: the caller's promise.
    unsafe { launch.for_each_argument(signature, inspect) };
    found
}

pub fn accesses(uses: &[Use], candidates: &[Candidate]) -> Vec<Access> {
    let mut accesses = Vec::new();
    for &Use {
        offset,
        is_surface,
        mode,
    } in uses
    {
        let access = |region, precision| Access {
            region,
            mode,
            precision,
        };
        let of_kind = candidates
            .iter()
            .filter(|candidate| candidate.is_surface == is_surface);
        if let Some(given) = of_kind
            .clone()
            .find(|candidate| Some(candidate.offset) == offset)
        {
            let precision = match mode {
                _ if given.resource.has_levels => Precision::Bound,
                Mode::Write if given.is_filled => Precision::WholeSurface,
                _ => Precision::Texture,
            };
            accesses.push(access(given.resource.region, precision));
        } else {
            let text = "what some kernels touch through a texture or a surface is not seen: its handle \
                is no plain argument, or its array is compressed, YUV or shared with a graphics API";
            journal::notice(NoticeKind::Limitation, text);
            let regions = of_kind
                .map(|candidate| candidate.resource.region)
                .chain([Region::contiguous(0, 0)]);
            accesses.extend(regions.map(|region| access(region, Precision::Bound)));
        }
    }
    accesses
}

#[cfg(test)]
mod tests {
    use super::*;

    fn used(offset: Option<u64>, is_surface: bool, mode: Mode) -> Use {
        Use {
            offset,
            is_surface,
            mode,
        }
    }

    /// From nvcc 13.0 for sm_86, sm_90 and sm_120, of `(size_t, texture, texture, float*)`.
    #[test]
    fn a_fetch_names_its_argument() {
        let codes: [&[u64]; 3] = [
            &[
                0x1000_5cff_0007_7b66,
                0x3000_5a06_0404_7b60,
                0x5800_0006_7ab9,
            ],
            &[
                0x8600_0004_7ab9,
                0x3f_0005_7c82,
                0x8800_0006_7ab9,
                0x2000_0406_0404_7f60,
                0x06ff_0007_7f66,
            ],
            &[
                0x7100_ff04_77ac,
                0x7200_ff06_77ac,
                0x20ff_04ff_0404_7f60,
                0x00ff_06ff_0007_7f66,
            ],
        ];
        for code in codes {
            assert_eq!(
                uses_in(code),
                [8, 16].map(|offset| used(Some(offset), false, Mode::Read))
            );
        }
    }

    /// Of `(surface, size_t, surface)`, which copies from the first to the last.
    #[test]
    fn a_surface_is_read_or_written() {
        let codes: [&[u64]; 2] = [
            &[0x7000_5800_0203_7b99, 0x7000_5c03_0400_7b9d],
            &[
                0x8400_0004_7ab9,
                0x7000_0400_0203_7f99,
                0x8800_0004_7ab9,
                0x7000_0403_0400_7f9d,
            ],
        ];
        for code in codes {
            assert_eq!(
                uses_in(code),
                [
                    used(Some(0), true, Mode::Read),
                    used(Some(16), true, Mode::Write)
                ]
            );
        }
    }

    #[test]
    fn a_handle_from_memory_is_no_argument() {
        let (load, overwrite, store) = (0x8400_0004_7ab9, 0x0204_72ca, 0x7000_0400_0400_7f9d);
        assert_eq!(
            uses_in(&[load, overwrite, store]),
            [used(None, true, Mode::Write)]
        );
    }

    #[test]
    fn a_number_that_equals_a_handle_is_not_taken_for_one() {
        let region = |offset| Region::contiguous(0x1000 + offset, 8);
        let candidates = [0, 8].map(|offset| Candidate {
            offset,
            is_surface: false,
            resource: Resource {
                region: region(offset),
                element_bytes: 4,
                has_levels: false,
            },
            is_filled: true,
        });
        let touched = |offset| {
            let accesses = accesses(&[used(offset, false, Mode::Read)], &candidates);
            accesses
                .iter()
                .map(|access| (access.region, access.precision))
                .collect::<Vec<_>>()
        };
        assert_eq!(touched(Some(8)), [(region(8), Precision::Texture)]);
        let bounds = [region(0), region(8), Region::contiguous(0, 0)];
        assert_eq!(
            touched(None),
            bounds.map(|region| (region, Precision::Bound))
        );
    }
}
