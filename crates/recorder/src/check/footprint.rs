//! Assembles one kernel's footprint from the device's messages and what its launch told us.

use super::regions::{Packer, split_pairs};
use super::tensor_maps::Tensor;
use streamscope_format::{Access, Mode, Precision, Region};
use streamscope_kernels::footprint::{Slot, mode};

/// Past this many regions in one kernel, pages with no short description become bounds.
const MAX_REGIONS: usize = 1 << 14;
const FEW_REGIONS: usize = 4;

/// What has been seen of the heap behind the device's own `malloc`. That heap hands one block to
/// unordered kernels in turn, in an order that we cannot see, so accesses to it count as bounds.
#[derive(Default)]
pub struct DeviceHeap {
    inverted_low: u64,
    high: u64,
}

impl DeviceHeap {
    pub fn soften(&mut self, slot: &Slot, accesses: &mut [Access]) {
        self.inverted_low = self.inverted_low.max(slot.heap_inverted_low);
        self.high = self.high.max(slot.heap_high);
        let heap = !self.inverted_low..self.high;
        for access in accesses
            .iter_mut()
            .filter(|access| heap.contains(&access.region.address))
        {
            access.precision = Precision::Bound;
        }
    }
}

/// What one kernel has touched, while its messages arrive.
#[derive(Default)]
pub struct Footprint {
    /// The maps among the kernel's arguments.
    pub tensors: Vec<Tensor>,
    /// How the kernel's code changes tensors through maps, if it does.
    pub tensor_store: Option<Mode>,
    /// What is known without the patch: reads of constant memory.
    pub accesses: Vec<Access>,
    exact: [Vec<Region>; mode::COUNT],
    bounds: [Vec<Region>; mode::COUNT],
    irregular_regions: usize,
}

impl Footprint {
    pub fn add_run(&mut self, mode: usize, run: Region) {
        self.exact[mode].push(run);
    }

    /// `hull` reaches from the first touched byte of the page to the last. `decode` gives its
    /// regions, unless there are more than it is told: a kernel may scatter over a million pages.
    pub fn add_scattered(
        &mut self,
        mode: usize,
        hull: Region,
        decode: impl FnOnce(usize) -> Option<Vec<Region>>,
    ) {
        let room = MAX_REGIONS.saturating_sub(self.irregular_regions);
        let Some(regions) = decode(room.max(FEW_REGIONS)) else {
            self.irregular_regions = MAX_REGIONS;
            return self.bounds[mode].push(hull);
        };
        if regions.len() > FEW_REGIONS {
            self.irregular_regions += regions.len();
        }
        self.exact[mode].extend(regions);
    }

    /// Without `sees_tensor_loads`, a map that was never loaded from may have been all the same.
    pub fn finish(mut self, slot: &Slot, sees_tensor_loads: bool) -> Vec<Access> {
        for (mode, (inverted_low, high)) in slot
            .inverted_low
            .iter()
            .zip(slot.high)
            .enumerate()
            .filter(|(_, (_, high))| *high != 0)
        {
            self.bounds[mode].push(Region::contiguous(
                !inverted_low,
                high.saturating_sub(!inverted_low),
            ));
        }
        // A volatile or release store may be plain data or may raise a flag, so it counts as both.
        for regions in [&mut self.exact, &mut self.bounds] {
            let strong = std::mem::take(&mut regions[mode::STRONG_WRITE]);
            regions[mode::WRITE].extend(&strong);
            regions[mode::ATOMIC].extend(strong);
        }
        let mut accesses = std::mem::take(&mut self.accesses);
        self.add_tensors(&mut accesses, sees_tensor_loads);
        for (index, mode) in [
            (mode::READ, Mode::Read),
            (mode::WRITE, Mode::Write),
            (mode::ATOMIC, Mode::Atomic),
        ] {
            for (regions, precision) in [
                (&mut self.exact[index], Precision::Exact),
                (&mut self.bounds[index], Precision::Bound),
            ] {
                regions.sort_unstable();
                let mut packer = Packer::default();
                regions
                    .iter()
                    .for_each(|&region| packer.push_region(region));
                accesses.extend(split_pairs(packer.finish()).map(|region| Access {
                    region,
                    mode,
                    precision,
                }));
            }
        }
        accesses
    }

    fn add_tensors(&mut self, accesses: &mut Vec<Access>, sees_tensor_loads: bool) {
        let rows = |region: &Region| {
            (0..region.rows)
                .map(move |row| region.address + row * region.pitch)
                .collect::<Vec<_>>()
        };
        let loaded: Vec<u64> = self.exact[mode::TENSOR_LOAD]
            .iter()
            .flat_map(rows)
            .collect();
        let is_sure = sees_tensor_loads && self.bounds[mode::TENSOR_LOAD].is_empty();
        for Tensor {
            address,
            regions,
            is_tight,
        } in &self.tensors
        {
            let is_loaded = loaded.contains(address);
            let Some(mode) = (if is_loaded {
                Some(Mode::Read)
            } else {
                self.tensor_store.or((!is_sure).then_some(Mode::Read))
            }) else {
                continue;
            };
            let precision = if *is_tight && (is_loaded || is_sure) {
                Precision::TensorMap
            } else {
                Precision::Bound
            };
            accesses.extend(regions.iter().map(|&region| Access {
                region,
                mode,
                precision,
            }));
        }
        // The output was loaded from as well, or its map lay in memory: it is one of these, or unknown.
        if let Some(mode) = self.tensor_store.filter(|_| {
            self.tensors
                .iter()
                .all(|tensor| loaded.contains(&tensor.address))
        }) {
            let regions = self
                .tensors
                .iter()
                .flat_map(|tensor| &tensor.regions)
                .copied()
                .chain([Region::contiguous(0, 0)]);
            accesses.extend(regions.map(|region| Access {
                region,
                mode,
                precision: Precision::Bound,
            }));
        }
        // Of a map that lay in memory and not among the arguments, only the tensor's start is known.
        let unknown = loaded
            .iter()
            .filter(|&&address| self.tensors.iter().all(|tensor| tensor.address != address));
        self.bounds[mode::READ].extend(unknown.map(|&address| Region::contiguous(address, 1)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn access(address: u64, bytes: u64, mode: Mode, precision: Precision) -> Access {
        Access {
            region: Region::contiguous(address, bytes),
            mode,
            precision,
        }
    }

    fn with_two_tensors() -> Footprint {
        let tensor = |address| Tensor {
            address,
            regions: vec![Region::contiguous(address, 256)],
            is_tight: true,
        };
        Footprint {
            tensors: vec![tensor(0x1000), tensor(0x2000)],
            tensor_store: Some(Mode::Write),
            ..Footprint::default()
        }
    }

    #[test]
    fn the_map_that_was_never_loaded_is_the_output() {
        let mut footprint = with_two_tensors();
        footprint.add_run(mode::TENSOR_LOAD, Region::contiguous(0x1000, 1));
        let expected = [
            access(0x1000, 256, Mode::Read, Precision::TensorMap),
            access(0x2000, 256, Mode::Write, Precision::TensorMap),
        ];
        assert_eq!(footprint.finish(&Slot::default(), true), expected);
    }

    #[test]
    fn an_output_that_is_also_an_input_is_a_bound() {
        let mut footprint = with_two_tensors();
        footprint.add_run(mode::TENSOR_LOAD, Region::strided(0x1000, 1, 2, 0x1000));
        let accesses = footprint.finish(&Slot::default(), true);
        assert!(accesses.contains(&access(0x2000, 256, Mode::Write, Precision::Bound)));
        assert!(
            accesses
                .iter()
                .all(|a| a.mode == Mode::Read || a.precision == Precision::Bound)
        );
    }

    #[test]
    fn the_heap_stays_a_bound_for_kernels_that_did_not_allocate_it() {
        let mut heap = DeviceHeap::default();
        heap.soften(
            &Slot {
                heap_inverted_low: !0x500,
                heap_high: 0x900,
                ..Slot::default()
            },
            &mut [],
        );
        let mut accesses =
            [0x400, 0x500, 0x900].map(|address| access(address, 4, Mode::Write, Precision::Exact));
        heap.soften(&Slot::default(), &mut accesses);
        assert_eq!(
            accesses.map(|a| a.precision),
            [Precision::Exact, Precision::Bound, Precision::Exact]
        );
    }

    #[test]
    fn maps_are_mere_bounds_when_loads_cannot_be_seen() {
        let precisions: Vec<_> = with_two_tensors()
            .finish(&Slot::default(), false)
            .iter()
            .map(|a| a.precision)
            .collect();
        assert_eq!(precisions, [Precision::Bound; 2]);
    }

    #[test]
    fn a_strong_write_is_both_a_write_and_an_atomic() {
        let mut footprint = Footprint::default();
        footprint.add_run(mode::WRITE, Region::contiguous(0x100, 4));
        footprint.add_run(mode::STRONG_WRITE, Region::contiguous(0x104, 4));
        let expected = [
            access(0x100, 8, Mode::Write, Precision::Exact),
            access(0x104, 4, Mode::Atomic, Precision::Exact),
        ];
        assert_eq!(footprint.finish(&Slot::default(), true), expected);
    }

    #[test]
    fn pages_join_in_any_order_and_overflow_is_a_bound() {
        let mut footprint = Footprint::default();
        footprint.add_run(mode::WRITE, Region::contiguous(0x1_0000, 0x100));
        footprint.add_run(mode::WRITE, Region::contiguous(0xff00, 0x100));
        let slot = Slot {
            inverted_low: [!0x500, 0, 0, 0, 0],
            high: [0x900, 0, 0, 0, 0],
            ..Slot::default()
        };
        let expected = [
            access(0x500, 0x400, Mode::Read, Precision::Bound),
            access(0xff00, 0x200, Mode::Write, Precision::Exact),
        ];
        assert_eq!(footprint.finish(&slot, true), expected);
    }
}
