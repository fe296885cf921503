//! How much of a GPU a kernel's launch can fill, by the rules of CUDA's occupancy calculator.

use crate::idle::Pace;
use crate::stats::{Part, device_of};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::cmp::Reverse;
use streamscope_trace::{
    BlockNeeds, Kernel, Multiprocessors, NameId, OpId, ProcessId, Timing, Trace, WorkKind,
};

const WARP_THREADS: u32 = 32;
/// A warp gets its registers in multiples of this.
const REGISTER_GRAIN: u32 = 256;
/// A grid is too small if it leaves more hundredths of the multiprocessors without a block.
const UNUSED_PERCENT: u64 = 10;

/// What keeps a multiprocessor from holding one more block.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Limit {
    /// It has no room for the block's warps.
    Warps,
    Registers,
    SharedMemory,
    /// It holds as many blocks as it can, however small they are.
    Blocks,
}

impl Limit {
    pub fn id(self) -> &'static str {
        match self {
            Self::Warps => "warps",
            Self::Registers => "registers",
            Self::SharedMemory => "shared-memory",
            Self::Blocks => "blocks",
        }
    }
}

/// The theoretical occupancy of a launch.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Occupancy {
    pub needs: BlockNeeds,
    /// How many blocks a multiprocessor holds at once.
    pub blocks: u32,
    /// Their warps over those that it could hold, from 0 to 1.
    pub share: f64,
    pub limit: Limit,
}

impl Occupancy {
    /// It takes all of the shared memory to be there, whatever the program set aside for the cache.
    pub fn new(each: &Multiprocessors, needs: BlockNeeds) -> Option<Self> {
        let [major, minor] = each.compute_capability;
        let warps = needs.threads.div_ceil(WARP_THREADS);
        let most_warps = each.threads / WARP_THREADS;
        // Each of its schedulers has a share of the registers, and a warp stays with one.
        let schedulers = if [major, minor] == [6, 0] { 2 } else { 4 };
        let registers = needs.registers_per_thread.saturating_mul(WARP_THREADS);
        let registers = registers.checked_next_multiple_of(REGISTER_GRAIN)?;
        let by_registers = (each.registers / schedulers).checked_div(registers);
        let (grain, reserved) = if major >= 8 { (128, 1024) } else { (256, 0) };
        let shared = (needs.static_shared_bytes).checked_add(needs.dynamic_shared_bytes)?;
        let shared = shared.checked_add(reserved)?;
        let shared = shared.checked_next_multiple_of(grain)?;
        let most_blocks = match (each.blocks, major, minor) {
            (1.., ..) => each.blocks,
            (_, 8, 9) | (_, 10, 1) | (_, 11, 0) | (_, 12, _) => 24,
            (_, ..=3, _) | (_, 7, 5) | (_, 8, 1..) => 16,
            _ => 32,
        };
        let limits = [
            (Some(most_warps.checked_div(warps)?), Limit::Warps),
            (Some(most_blocks), Limit::Blocks),
            (
                by_registers.map(|n| n * schedulers / warps),
                Limit::Registers,
            ),
            (each.shared_bytes.checked_div(shared), Limit::SharedMemory),
        ];
        let limits = limits
            .into_iter()
            .filter_map(|(n, limit)| Some((n?, limit)));
        // The kernel ran, so figures by which no block fits are wrong.
        let (blocks, limit) = limits.min_by_key(|limit| limit.0).filter(|l| l.0 > 0)?;
        Some(Self {
            needs,
            blocks,
            share: f64::from(blocks * warps) / f64::from(most_warps),
            limit,
        })
    }

    /// Of a block, static and dynamic.
    pub fn shared_bytes(&self) -> u64 {
        u64::from(self.needs.static_shared_bytes) + u64::from(self.needs.dynamic_shared_bytes)
    }
}

/// A launch's shape beside the device's.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Fit {
    pub grid_blocks: u64,
    pub multiprocessors: Option<u32>,
    pub occupancy: Option<Occupancy>,
}

impl Fit {
    pub fn is_grid_too_small(&self) -> bool {
        let enough = |count| (u64::from(count) * (100 - UNUSED_PERCENT)).div_ceil(100);
        (self.multiprocessors).is_some_and(|count| (1..enough(count)).contains(&self.grid_blocks))
    }
}

/// Gives the [`Fit`] of any launch.
pub struct Fits<'t> {
    trace: &'t Trace,
    needs: FxHashMap<(ProcessId, NameId, u32, u32), BlockNeeds>,
}

fn kernel_of(trace: &Trace, op: OpId) -> Option<&Kernel> {
    match &trace.work(op).kind {
        WorkKind::Kernel(kernel) => Some(kernel),
        _ => None,
    }
}

impl<'t> Fits<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        let needs = trace.kernel_needs.iter().map(|own| {
            let (threads, dynamic) = (own.block.threads, own.block.dynamic_shared_bytes);
            ((own.process, own.full_name, threads, dynamic), own.block)
        });
        let needs = needs.collect();
        Self { trace, needs }
    }

    /// None for what is no kernel.
    pub fn of(&self, op: OpId) -> Option<Fit> {
        let (trace, kernel) = (self.trace, kernel_of(self.trace, op)?);
        let stream = trace.ops[op].stream;
        let device = &trace.devices[device_of(trace, stream)];
        let (threads, dynamic) = (kernel.threads(), kernel.dynamic_shared_bytes);
        let needs = (self.needs).get(&(device.process, kernel.full_name, threads, dynamic));
        // A green context has only some of them.
        let is_whole = trace.contexts[trace.streams[stream].context]
            .parent
            .is_none();
        let each = device.multiprocessors.as_ref();
        Some(Fit {
            grid_blocks: (kernel.grid.map(u64::from).into_iter()).fold(1, u64::saturating_mul),
            multiprocessors: each.filter(|_| is_whole).map(|each| each.count),
            occupancy: (each.zip(needs)).and_then(|(each, &needs)| Occupancy::new(each, needs)),
        })
    }
}

/// The launches of one kernel. The shape that took most time stands for all.
#[derive(Debug, Clone, Copy)]
pub struct Launches {
    pub total_ns: i64,
    /// The part of that in launches whose grid is too small.
    pub small_grids_ns: i64,
    /// The first launch of that shape.
    pub op: OpId,
    pub fit: Fit,
    /// How many launches of functions of its name its process made before, if none is missing.
    pub earlier: Option<u64>,
}

/// The name without template arguments.
pub fn function_name(trace: &Trace, op: OpId) -> &str {
    let name = trace.name(trace.work(op).name);
    name.split_once('<').map_or(name, |(function, _)| function)
}

/// Of each kernel in `part`, the costliest first.
pub fn of_part(trace: &Trace, part: &Part) -> Vec<Launches> {
    launches(trace, |id| {
        let op = &trace.ops[id];
        part.has_op(trace, op) && part.clip(op.start_ns, op.end_ns).is_some()
    })
}

/// Of each kernel in the steps, the costliest first.
pub fn in_steps(trace: &Trace, pace: &Pace) -> Vec<Launches> {
    let (steps, held) = (&pace.steps, pace.steps.held_by(trace));
    let mut all = launches(trace, |op| {
        trace.ops[op].timing != Timing::Untimed
            && steps.position_of(trace, op).is_some_and(|step| held[step])
    });
    let scale = held.len() as f64 / held.iter().filter(|&&is_held| is_held).count() as f64;
    for own in &mut all {
        own.total_ns = (own.total_ns as f64 * scale) as i64;
        own.small_grids_ns = (own.small_grids_ns as f64 * scale) as i64;
    }
    all
}

fn launches(trace: &Trace, is_counted: impl Fn(OpId) -> bool) -> Vec<Launches> {
    let mut functions = FxHashMap::default();
    let mut function_of = vec![None; trace.names.len()];
    let mut launched = FxHashMap::<_, u64>::default();
    let mut shapes = IndexMap::<_, (OpId, u64, i64), FxBuildHasher>::default();
    for (id, op) in trace.ops.iter_enumerated() {
        let work = &trace.works[op.work];
        if !matches!(work.kind, WorkKind::Kernel(_)) {
            continue;
        }
        let function = *function_of[work.name.index()].get_or_insert_with(|| {
            let fresh = functions.len();
            *functions.entry(function_name(trace, id)).or_insert(fresh)
        });
        let count = (launched.entry((trace.process_of(op.stream), function))).or_default();
        if is_counted(id) {
            shapes.entry(op.work).or_insert((id, *count, 0)).2 += op.end_ns - op.start_ns;
        }
        *count += 1;
    }
    shapes.sort_by_key(|_, &(.., ns)| Reverse(ns));
    let fits = Fits::new(trace);
    let mut kernels = IndexMap::<_, Launches, FxBuildHasher>::default();
    for &(op, earlier, ns) in shapes.values() {
        let Some((kernel, fit)) = kernel_of(trace, op).zip(fits.of(op)) else {
            continue;
        };
        let all = kernels.entry(kernel.full_name).or_insert_with(|| {
            let (process, start_ns) = (
                trace.process_of(trace.ops[op].stream),
                trace.ops[op].start_ns,
            );
            let mut gaps = trace.losses.gaps.iter();
            let is_whole = !gaps.any(|gap| gap.process == process && gap.start_ns < start_ns);
            Launches {
                total_ns: 0,
                small_grids_ns: 0,
                op,
                fit,
                earlier: is_whole.then_some(earlier),
            }
        });
        all.total_ns += ns;
        all.small_grids_ns += if fit.is_grid_too_small() { ns } else { 0 };
    }
    let mut kernels = Vec::from_iter(kernels.into_values());
    kernels.sort_by_key(|own| Reverse(own.total_ns));
    kernels
}

#[cfg(test)]
mod tests {
    use super::*;
    use streamscope_trace::scenario::Scenario;

    const HOPPER: Multiprocessors = Multiprocessors {
        count: 132,
        compute_capability: [9, 0],
        threads: 2048,
        registers: 65536,
        shared_bytes: 233_472,
        blocks: 32,
    };
    const TURING: Multiprocessors = Multiprocessors {
        count: 40,
        compute_capability: [7, 5],
        threads: 1024,
        shared_bytes: 65536,
        blocks: 0,
        ..HOPPER
    };

    fn needs(threads: u32, registers_per_thread: u32, shared_bytes: u32) -> BlockNeeds {
        BlockNeeds {
            threads,
            dynamic_shared_bytes: 0,
            static_shared_bytes: shared_bytes,
            registers_per_thread,
        }
    }

    #[test]
    fn each_limit_is_named_with_the_blocks_that_fit() {
        for (each, needs, expected) in [
            (HOPPER, needs(256, 32, 0), (8, 1.0, Limit::Warps)),
            (HOPPER, needs(769, 16, 0), (2, 50.0 / 64.0, Limit::Warps)),
            (HOPPER, needs(32, 16, 0), (32, 0.5, Limit::Blocks)),
            (HOPPER, needs(256, 33, 0), (6, 0.75, Limit::Registers)),
            // 19 warps' registers are there, but only 4 with each scheduler.
            (
                HOPPER,
                needs(96, 104, 0),
                (5, 15.0 / 64.0, Limit::Registers),
            ),
            (
                HOPPER,
                needs(64, 8, 18_500),
                (11, 22.0 / 64.0, Limit::SharedMemory),
            ),
            (TURING, needs(32, 0, 0), (16, 0.5, Limit::Blocks)),
            (
                TURING,
                needs(128, 32, 32_768),
                (2, 0.25, Limit::SharedMemory),
            ),
        ] {
            let own = Occupancy::new(&each, needs).unwrap();
            assert_eq!((own.blocks, own.share, own.limit), expected, "{needs:?}");
        }
        for wrong in [
            needs(0, 8, 0),
            needs(4096, 8, 0),
            needs(32, u32::MAX, u32::MAX),
        ] {
            assert_eq!(Occupancy::new(&HOPPER, wrong), None);
        }
    }

    #[test]
    fn the_costliest_shape_stands_for_a_kernel_and_counts_all_instances_before_it() {
        let mut s = Scenario::default();
        s.trace.devices.raw[0].multiprocessors = Some(HOPPER);
        for (name, blocks, work_ns) in [("k<1>", 500, 10), ("k<2>", 128, 10), ("k<2>", 8, 70)] {
            let (call, mut kernel) = (s.call("cudaLaunchKernel"), s.kernel_work(name));
            (kernel.grid[0], s.work_ns) = (blocks, work_ns);
            s.submit(call, s.legacy, name, WorkKind::Kernel(kernel), &[]);
        }
        let all = of_part(&s.finish(), &Part::default()).into_iter();
        let all = all.map(|k| (k.total_ns, k.small_grids_ns, k.fit.grid_blocks, k.earlier));
        assert_eq!(
            Vec::from_iter(all),
            [(80, 70, 8, Some(2)), (10, 0, 500, Some(0))]
        );
    }
}
