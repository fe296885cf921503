//! Turns what the launcher saw of the GPUs into counters of the processes that used them.

use super::clock::Clock;
use crate::*;
use rustc_hash::FxHashMap;
use std::ops::RangeInclusive;
use streamscope_format::GpuState;

/// A process holds on to its GPU for a while after its last record.
const TEARDOWN_NS: i64 = 2_000_000_000;

const COUNTERS: [GpuCounter; 10] = [
    GpuCounter::SmClock,
    GpuCounter::MemoryClock,
    GpuCounter::Power,
    GpuCounter::PowerLimit,
    GpuCounter::Temperature,
    GpuCounter::Utilization,
    GpuCounter::Throttled(Throttle::Power),
    GpuCounter::Throttled(Throttle::Heat),
    GpuCounter::Throttled(Throttle::Hardware),
    GpuCounter::OtherProcesses,
];

/// A recorded process, and the states in its file.
pub struct Watched<'a> {
    pub states: &'a [GpuState],
    pub clock: Clock,
    pub life: RangeInclusive<i64>,
}

/// The bits are those of `nvml.h`.
fn is_throttled(reasons: u64, why: Throttle) -> bool {
    const POWER_CAP: u64 = 0x4;
    const THERMAL: u64 = 0x20 | 0x40;
    const SLOWDOWN_OR_BRAKE: u64 = 0x8 | 0x80;
    match why {
        Throttle::Power => reasons & POWER_CAP != 0,
        Throttle::Heat => reasons & THERMAL != 0,
        // Heat sets the bit of the slowdown too.
        Throttle::Hardware => reasons & SLOWDOWN_OR_BRAKE != 0 && reasons & THERMAL == 0,
    }
}

fn value(state: &GpuState, counter: GpuCounter, recorded: impl Fn() -> u32) -> Option<u32> {
    match counter {
        GpuCounter::SmClock => state.sm_mhz,
        GpuCounter::MemoryClock => state.memory_mhz,
        GpuCounter::Power => state.watts,
        GpuCounter::PowerLimit => state.watts_limit,
        GpuCounter::Temperature => state.celsius,
        GpuCounter::Utilization => state.busy_percent,
        GpuCounter::Throttled(why) => Some(is_throttled(state.clock_reasons?, why).into()),
        GpuCounter::OtherProcesses => Some(state.processes?.saturating_sub(recorded())),
    }
}

pub fn add(trace: &mut Builder, processes: &Table<ProcessId, Watched>) {
    let mut users = FxHashMap::<GpuId, Vec<&RangeInclusive<i64>>>::default();
    for device in &trace.devices {
        let life = &processes[device.process].life;
        users.entry(device.gpu).or_default().push(life);
    }
    for id in trace.devices.keys() {
        let device = trace.devices[id].clone();
        let own = &processes[device.process];
        let states = own.states.iter();
        let states = states.filter(|state| Gpu::Uuid(state.uuid) == trace.gpus[device.gpu]);
        let states = Vec::from_iter(states.map(|state| (own.clock.at(state.time_ns), state)));
        // The last one before the process began still stands.
        let first = states.partition_point(|(time_ns, _)| time_ns <= own.life.start());
        let states = states[first.saturating_sub(1)..].iter();
        let states = states.take_while(|(time_ns, _)| time_ns <= own.life.end());
        for counter in COUNTERS {
            let mut series = Vec::from_iter(states.clone().filter_map(|&(time_ns, state)| {
                let time_ns = time_ns.max(*own.life.start());
                let is_there = |life: &&&RangeInclusive<i64>| {
                    (*life.start()..=life.end() + TEARDOWN_NS).contains(&time_ns)
                };
                let recorded = || users[&device.gpu].iter().filter(is_there).count() as u32;
                let value = value(state, counter, recorded)?;
                Some((time_ns, value))
            }));
            series.dedup_by_key(|reading| reading.1);
            if series.iter().all(|reading| reading.1 == 0) {
                continue;
            }
            let name = trace.names.intern(counter.name(device.ordinal).into());
            let readings = series.into_iter().map(|(time_ns, value)| Reading {
                time_ns,
                process: device.process,
                name,
                value: value.into(),
            });
            trace.counters.extend(readings);
        }
    }
}
