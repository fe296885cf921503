//! The shape of a copy, from which follow the bytes that it reads and writes.

use crate::calls::invocation::Invocation;
use crate::cuda::arrays::{self, Array};
use crate::cuda::handles;
use crate::cuda::pointers::{self, Attributes};
use cupti_sys::*;
use smallvec::SmallVec;
use streamscope_format::{Action, Copy, Memory, Region, Side, SourceOrder, Work};

/// CUDA's own limit on a 3D copy's depth is far lower.
const MAX_SLICES: u64 = 1 << 16;

#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub width_bytes: u64,
    pub height: u64,
    pub depth: u64,
}

/// Where the bytes of one side begin, and how far apart its rows and slices are.
#[derive(Clone, Copy)]
pub(super) struct Start {
    pub address: u64,
    pub pitch: u64,
    pub slice_pitch: u64,
}

impl Start {
    /// `origin` is in bytes, rows and slices.
    fn moved_to(self, origin: [usize; 3]) -> Self {
        let [x, y, z] = origin.map(|coordinate| coordinate as u64);
        let offset = x
            .wrapping_add(y.wrapping_mul(self.pitch))
            .wrapping_add(z.wrapping_mul(self.slice_pitch));
        Self {
            address: self.address.wrapping_add(offset),
            ..self
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Operand {
    Pointer(Start),
    /// It has no start if its contents are not followed.
    Array(Option<Start>),
}

impl Operand {
    pub fn linear(address: u64) -> Self {
        Self::Pointer(Start {
            address,
            pitch: 0,
            slice_pitch: 0,
        })
    }

    pub fn array(handle: CUarray, origin: [usize; 3]) -> Self {
        let start = |Array {
                         address,
                         pitch,
                         slice_pitch,
                         ..
                     }| Start {
            address,
            pitch,
            slice_pitch,
        };
        Self::Array(arrays::get(handle as usize).map(|array| start(array).moved_to(origin)))
    }

    /// One side of a 2D or 3D descriptor, of whose three `places` the kind chooses one.
    pub fn described(
        kind: CUmemorytype,
        places: (u64, CUdeviceptr, CUarray),
        origin: [usize; 3],
        pitch: usize,
        height: usize,
    ) -> Self {
        let (host, device, array) = places;
        let address = match kind {
            CU_MEMORYTYPE_ARRAY => return Self::array(array, origin),
            CU_MEMORYTYPE_HOST => host,
            _ => device,
        };
        let (pitch, slice_pitch) = (pitch as u64, pitch.wrapping_mul(height) as u64);
        Self::Pointer(
            Start {
                address,
                pitch,
                slice_pitch,
            }
            .moved_to(origin),
        )
    }

    fn regions(
        self,
        Extent {
            width_bytes,
            height,
            depth,
        }: Extent,
    ) -> SmallVec<[Region; 1]> {
        let (Self::Pointer(start) | Self::Array(Some(start))) = self else {
            return SmallVec::new();
        };
        let Start {
            address,
            pitch,
            slice_pitch,
        } = start;
        let slice = Region::strided(address, width_bytes, height, pitch);
        if slice.rows == 1 {
            [Region::strided(address, slice.width, depth, slice_pitch)].into()
        } else if slice_pitch == pitch.saturating_mul(height) {
            [Region::strided(
                address,
                width_bytes,
                height.saturating_mul(depth),
                pitch,
            )]
            .into()
        } else {
            (0..depth.min(MAX_SLICES))
                .map(|z| Region {
                    address: address.wrapping_add(z.wrapping_mul(slice_pitch)),
                    ..slice
                })
                .collect()
        }
    }

    /// With whether the memory has the `SYNC_MEMOPS` attribute.
    fn side(self, extent: Extent) -> (Side, bool) {
        let (memory, sync_memops) = match self {
            Self::Array(_) => (Memory::Array, false),
            Self::Pointer(Start { address, .. }) => {
                let Attributes {
                    memory,
                    sync_memops,
                    ..
                } = pointers::attributes(address);
                (memory, sync_memops)
            }
        };
        (
            Side {
                memory,
                regions: self.regions(extent),
            },
            sync_memops,
        )
    }
}

pub(super) struct Plan {
    pub to: Operand,
    pub from: Operand,
    pub extent: Extent,
    pub peers: Option<[CUcontext; 2]>,
    pub source_order: SourceOrder,
    /// Whether the entry point's name has the destination, and the source, on the device.
    pub named_device: [bool; 2],
}

impl Plan {
    pub fn new(to: Operand, from: Operand, extent: Extent) -> Self {
        Self {
            to,
            from,
            extent,
            peers: None,
            source_order: SourceOrder::Stream,
            named_device: [false; 2],
        }
    }

    pub fn of_bytes(to: Operand, from: Operand, bytes: usize) -> Self {
        Self::new(
            to,
            from,
            Extent {
                width_bytes: bytes as u64,
                height: 1,
                depth: 1,
            },
        )
    }

    pub fn linear(to: u64, from: u64, bytes: usize) -> Self {
        Self::of_bytes(Operand::linear(to), Operand::linear(from), bytes)
    }

    pub fn volume(c: &CUDA_MEMCPY3D) -> Self {
        Self::new(
            Operand::described(
                c.dstMemoryType,
                (c.dstHost as u64, c.dstDevice, c.dstArray),
                [c.dstXInBytes, c.dstY, c.dstZ],
                c.dstPitch,
                c.dstHeight,
            ),
            Operand::described(
                c.srcMemoryType,
                (c.srcHost as u64, c.srcDevice, c.srcArray),
                [c.srcXInBytes, c.srcY, c.srcZ],
                c.srcPitch,
                c.srcHeight,
            ),
            Extent {
                width_bytes: c.WidthInBytes as u64,
                height: c.Height as u64,
                depth: c.Depth as u64,
            },
        )
    }

    pub fn into_work(self, is_async: bool) -> Work {
        let Self {
            to,
            from,
            extent,
            peers,
            source_order,
            named_device,
        } = self;
        let ((mut destination, to_syncs), (mut source, from_syncs)) =
            (to.side(extent), from.side(extent));
        // Mapped pinned memory may stand for the device's, as in XLA. It is still an upload or a
        // download in stream order that the program asked for.
        for (side, is_device) in [&mut destination, &mut source]
            .into_iter()
            .zip(named_device)
        {
            if is_device && side.memory == Memory::Pinned {
                side.memory = Memory::Device;
            }
        }
        Work::Copy(Box::new(Copy {
            bytes: extent
                .width_bytes
                .saturating_mul(extent.height)
                .saturating_mul(extent.depth),
            source,
            destination,
            synchronous: !is_async,
            sync_memops: !is_async && (to_syncs || from_syncs || pointers::context_syncs_memops()),
            peers: peers.and_then(|[from, to]| {
                Some([handles::context_id(from)?, handles::context_id(to)?])
            }),
            source_order,
        }))
    }

    /// # Safety
    /// As [`Invocation::trailing_stream`].
    pub unsafe fn enqueue<Synchronous>(
        self,
        call: &Invocation,
        _: &Synchronous,
        is_async: bool,
    ) -> Option<Action> {
        // SAFETY: the caller's promise.
        call.enqueue(
            unsafe { call.trailing_stream::<Synchronous>(is_async) },
            self.into_work(is_async),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn regions_hold_exactly_the_bytes_of_a_box() {
        for (width, height, depth, row_gap, slice_gap) in
            (0..108).map(|n| (1 + n % 3, 1 + n / 3 % 3, 1 + n / 9 % 3, n / 27 % 2, n / 54))
        {
            let (pitch, rows) = (width + row_gap + 1, height + slice_gap + 1);
            for (pitch, rows, origin) in
                [(pitch, rows, [1, 1, 1]), (pitch - 1, rows - 1, [0, 0, 0])]
            {
                let operand = Operand::described(
                    CU_MEMORYTYPE_DEVICE,
                    (0, 1000, std::ptr::null_mut()),
                    origin,
                    pitch,
                    rows,
                );
                let extent = Extent {
                    width_bytes: width as u64,
                    height: height as u64,
                    depth: depth as u64,
                };
                let rows_of = |r: Region| {
                    (0..r.rows).flat_map(move |row| {
                        (0..r.width).map(move |x| r.address + row * r.pitch + x)
                    })
                };
                let got: BTreeSet<u64> = operand
                    .regions(extent)
                    .into_iter()
                    .flat_map(rows_of)
                    .collect();
                let cells = (0..width * height * depth)
                    .map(|n| (n % width, n / width % height, n / width / height));
                let want = cells.map(|(x, y, z)| {
                    (1000 + origin[0] + x + (origin[1] + y + (origin[2] + z) * rows) * pitch) as u64
                });
                assert_eq!(got, want.collect());
            }
        }
    }
}
