//! The fields on device memory.

use super::{Site, site};
use crate::Report;
use serde::Serialize;
use streamscope_analysis::memory::{self, Usage};

/// One process's use of one GPU.
#[derive(Serialize)]
pub struct Memory<'a> {
    device: u32,
    pid: u32,
    rank: Option<u32>,
    peak: Snapshot<'a>,
    peak_reserved_bytes: u64,
    growth: Vec<Growth<'a>>,
    failures: Vec<Failure<'a>>,
}

#[derive(Serialize)]
struct Snapshot<'a> {
    time_ns: i64,
    in_use_bytes: u64,
    reserved_bytes: u64,
    holders: Vec<Holder<'a>>,
}

#[derive(Serialize)]
struct Holder<'a> {
    bytes: u64,
    count: u64,
    #[serde(flatten)]
    site: Site<'a>,
}

#[derive(Serialize)]
struct Growth<'a> {
    bytes_per_step: u64,
    bytes: u64,
    count: u64,
    #[serde(flatten)]
    site: Site<'a>,
}

#[derive(Serialize)]
struct Failure<'a> {
    bytes: Option<u64>,
    count: u64,
    retried: bool,
    cause: &'static str,
    allocator: Option<&'a str>,
    device_free_bytes: Option<u64>,
    device_total_bytes: Option<u64>,
    alive: Snapshot<'a>,
    #[serde(flatten)]
    site: Site<'a>,
}

pub fn all<'a>(report: &'a Report) -> Vec<Memory<'a>> {
    Vec::from_iter(report.analysis.memory.iter().map(|one| usage(report, one)))
}

fn usage<'a>(report: &'a Report, usage: &Usage) -> Memory<'a> {
    let (trace, device) = (report.trace, &report.trace.devices[usage.device]);
    let growth = usage.growth.iter().map(|growth| Growth {
        bytes_per_step: growth.bytes_per_step,
        bytes: growth.bytes,
        count: growth.count,
        site: site(report, growth.origin.stack),
    });
    let failures = usage.shortages.iter().map(|shortage| Failure {
        bytes: shortage.asked_bytes,
        count: shortage.count,
        retried: shortage.is_retried,
        cause: usage.cause_of(shortage).id(),
        allocator: shortage.allocator.map(|name| trace.name(name)),
        device_free_bytes: shortage.device_bytes.map(|(free, _)| free),
        device_total_bytes: shortage.device_bytes.map(|(_, total)| total),
        alive: snapshot(report, &shortage.alive),
        site: site(report, shortage.origin.stack),
    });
    Memory {
        device: device.ordinal,
        pid: trace.processes[device.process].pid,
        rank: trace.processes[device.process].rank,
        peak: snapshot(report, &usage.peak),
        peak_reserved_bytes: usage.peak_reserved_bytes,
        growth: growth.collect(),
        failures: failures.collect(),
    }
}

fn snapshot<'a>(report: &'a Report, snapshot: &memory::Snapshot) -> Snapshot<'a> {
    let holders = snapshot.holders.iter().map(|holder| Holder {
        bytes: holder.bytes,
        count: holder.count,
        site: site(report, holder.origin.stack),
    });
    Snapshot {
        time_ns: snapshot.level.time_ns,
        in_use_bytes: snapshot.level.in_use_bytes,
        reserved_bytes: snapshot.level.reserved_bytes,
        holders: holders.collect(),
    }
}
