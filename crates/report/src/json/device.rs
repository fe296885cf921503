//! The fields on the GPU's own state, and on how kernels fill it.

use crate::{Report, device};
use serde::Serialize;
use streamscope_analysis::gpu_state::{self, Slowdown};
use streamscope_analysis::occupancy::Launches;
use streamscope_trace::{Trace, WorkKind};

/// `stats` has every kernel.
const MOST_KERNELS: usize = 20;

/// The part of the report that is about the busiest GPU in the steps.
#[derive(Serialize)]
pub struct Fields<'a> {
    gpu_state: Option<State>,
    kernels: Vec<Kernel<'a>>,
}

#[derive(Serialize)]
struct State {
    sm_mhz: Option<Level>,
    watts: Option<Level>,
    watts_limit: Option<Level>,
    celsius: Option<Level>,
    other_processes: Option<Level>,
    throttled_by: Option<&'static str>,
    throttled_share: f64,
    slowed: Option<Slowed>,
}

#[derive(Serialize)]
struct Level {
    min: f64,
    mean: f64,
    max: f64,
}

#[derive(Serialize)]
struct Slowed {
    by: &'static str,
    count: usize,
    step_ns: i64,
    usual_step_ns: i64,
}

#[derive(Serialize)]
struct Kernel<'a> {
    name: &'a str,
    total_ns: i64,
    #[serde(flatten)]
    launch: LaunchFields,
}

/// How the costliest shape of a kernel's launches fills the GPU, here and in `stats`.
#[derive(Debug, Clone, Serialize)]
pub struct LaunchFields {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub registers_per_thread: Option<u32>,
    pub shared_bytes: Option<u64>,
    pub blocks_per_multiprocessor: Option<u32>,
    pub occupancy: Option<f64>,
    pub occupancy_limit: Option<&'static str>,
    pub multiprocessors: Option<u32>,
    pub grid_too_small: Option<bool>,
    pub ncu: String,
}

impl LaunchFields {
    pub fn new(trace: &Trace, launches: &Launches) -> Self {
        let (fit, own) = (launches.fit, launches.fit.occupancy);
        let [grid, block] = match &trace.work(launches.op).kind {
            WorkKind::Kernel(kernel) => [kernel.grid, kernel.block],
            _ => Default::default(),
        };
        Self {
            grid,
            block,
            registers_per_thread: own.map(|own| own.needs.registers_per_thread),
            shared_bytes: own.map(|own| own.shared_bytes()),
            blocks_per_multiprocessor: own.map(|own| own.blocks),
            occupancy: own.map(|own| own.share),
            occupancy_limit: own.map(|own| own.limit.id()),
            multiprocessors: fit.multiprocessors,
            grid_too_small: fit.multiprocessors.map(|_| fit.is_grid_too_small()),
            ncu: device::ncu_command(trace, launches),
        }
    }
}

pub fn fields<'a>(report: &'a Report) -> Fields<'a> {
    let trace = report.trace;
    let kernels = report.device.kernels.iter().take(MOST_KERNELS);
    let kernels = kernels.map(|own| Kernel {
        name: trace.name(trace.work(own.op).name),
        total_ns: own.total_ns,
        launch: LaunchFields::new(trace, own),
    });
    Fields {
        gpu_state: report.device.state.as_ref().map(state),
        kernels: kernels.collect(),
    }
}

fn state(state: &gpu_state::GpuState) -> State {
    let level = |level: gpu_state::Level| Level {
        min: level.least,
        mean: level.mean,
        max: level.most,
    };
    State {
        sm_mhz: state.sm_mhz.map(level),
        watts: state.watts.map(level),
        watts_limit: state.watts_limit.map(level),
        celsius: state.celsius.map(level),
        other_processes: state.other_processes.map(level),
        throttled_by: state.throttled.map(|(why, _)| why.id()),
        throttled_share: state.throttled.map_or(0.0, |(_, share)| share),
        slowed: state.slowed.map(|own| Slowed {
            by: match own.by {
                Slowdown::OtherProcess => "other-process",
                Slowdown::Clock { why, .. } => why.map_or("clock", |why| why.id()),
            },
            count: own.count,
            step_ns: own.step_ns,
            usual_step_ns: own.usual_step_ns,
        }),
    }
}
