//! The fields on collectives, ranks and clocks.

use super::{Site, site};
use crate::Report;
use serde::Serialize;
use streamscope_analysis::collectives::{Group, Totals};
use streamscope_trace::{DeviceId, Trace};

/// The part of the report that is about a job's ranks.
#[derive(Serialize)]
pub struct Fields<'a> {
    hang: Option<&'a str>,
    collectives: Vec<Collective<'a>>,
    ranks: Vec<Rank>,
    clocks: Vec<Clock<'a>>,
}

/// A GPU, and whose it is.
#[derive(Serialize)]
pub struct Place {
    rank: Option<u32>,
    pid: u32,
    device: u32,
}

#[derive(Serialize)]
struct Collective<'a> {
    name: &'static str,
    bytes: Option<u64>,
    size: Option<u32>,
    last_rank: Option<u32>,
    bytes_per_second: Option<f64>,
    bus_bytes_per_second: Option<f64>,
    #[serde(flatten)]
    all: Sums,
    in_steps: Sums,
    ranks: Vec<Share>,
    #[serde(flatten)]
    site: Site<'a>,
}

#[derive(Serialize)]
struct Sums {
    count: u64,
    matched: u64,
    waited_ns: i64,
    transfer_ns: i64,
    kernel_ns: i64,
    overlapped_ns: i64,
}

#[derive(Serialize)]
struct Share {
    #[serde(flatten)]
    place: Place,
    waited_ns: i64,
    last: u64,
}

#[derive(Serialize)]
struct Rank {
    #[serde(flatten)]
    place: Place,
    is_straggler: bool,
    steps: usize,
    period_ns: i64,
    compute_ns: i64,
    transfer_ns: i64,
    overlapped_ns: i64,
    waited_ns: i64,
    waited_for_ns: i64,
    matched: u64,
    last: u64,
}

#[derive(Serialize)]
struct Clock<'a> {
    host: &'a str,
    ranks: Vec<u32>,
    collectives: usize,
    shift_ns: i64,
    drift_ppm: f64,
    error_ns: i64,
}

pub fn place(trace: &Trace, device: DeviceId) -> Place {
    let device = &trace.devices[device];
    let process = &trace.processes[device.process];
    Place {
        rank: process.rank,
        pid: process.pid,
        device: device.ordinal,
    }
}

pub fn fields<'a>(report: &'a Report) -> Fields<'a> {
    let (trace, ranks) = (report.trace, &report.analysis.ranks);
    let rows = ranks.rows.iter().enumerate().map(|(index, row)| Rank {
        place: place(trace, row.device),
        is_straggler: ranks.straggler == Some(index),
        steps: ranks.steps,
        period_ns: ranks.period_ns,
        compute_ns: row.compute_ns,
        transfer_ns: row.transfer_ns,
        overlapped_ns: row.overlapped_ns,
        waited_ns: row.waited_ns,
        waited_for_ns: row.delayed_ns,
        matched: row.matched,
        last: row.last,
    });
    let clocks = trace.hosts.iter_enumerated().filter_map(|(id, host)| {
        let alignment = host.alignment?;
        let own = trace
            .cuda_processes()
            .filter(|(_, process)| process.host == id);
        Some(Clock {
            host: &host.name,
            ranks: own.filter_map(|(_, process)| process.rank).collect(),
            collectives: alignment.collectives,
            shift_ns: alignment.shift_ns,
            drift_ppm: alignment.drift_ppm,
            error_ns: alignment.error_ns,
        })
    });
    Fields {
        hang: report.hang_in_collective(),
        collectives: (ranks.groups.iter().map(|group| collective(report, group))).collect(),
        ranks: rows.collect(),
        clocks: clocks.collect(),
    }
}

fn collective<'a>(report: &'a Report, group: &Group) -> Collective<'a> {
    let shares = group.all.shares.iter().map(|(&device, share)| Share {
        place: place(report.trace, device),
        waited_ns: share.waited_ns,
        last: share.last,
    });
    Collective {
        name: group.kind.name(),
        bytes: group.bytes,
        size: group.ranks,
        last_rank: group
            .last()
            .and_then(|device| place(report.trace, device).rank),
        bytes_per_second: group.bandwidth(),
        bus_bytes_per_second: group.bus_bandwidth(),
        all: sums(&group.all),
        in_steps: sums(&group.in_steps),
        ranks: shares.collect(),
        site: site(report, group.stack),
    }
}

fn sums(totals: &Totals) -> Sums {
    Sums {
        count: totals.count,
        matched: totals.matched,
        waited_ns: totals.waited_ns(),
        transfer_ns: totals.transfer_ns,
        kernel_ns: totals.kernel_ns,
        overlapped_ns: totals.overlapped_ns,
    }
}
