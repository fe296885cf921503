//! What NCCL's kernels touch of the program's memory.
//!
//! They pass data and flags through memory of their own, ordered by polling that no call shows. That
//! is left out, and the program's buffers remain, to be judged like any others.

use super::{Collectives, Inside, Kind, Part, is_nccl_kernel};
use crate::order::submitted_ns;
use crate::stats::device_of;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use streamscope_trace::{
    Access, Allocation, Allocator, Evidence, Mode, OpId, ProcessId, Region, Table, Trace, WorkId,
    WorkKind,
};

/// The driver's allocations of one process by address, each with the furthest end so far and with
/// whether it is NCCL's own.
#[derive(Clone, Default)]
struct AddressSpace(Vec<(Allocation, u64, bool)>);

impl AddressSpace {
    fn at(&self, address: u64, time_ns: i64) -> Option<(&Allocation, bool)> {
        let below = &self.0[..self.0.partition_point(|entry| entry.0.address <= address)];
        let mut near = below.iter().rev().take_while(|entry| entry.1 > address);
        let (allocation, _, is_own) = near.find(|(one, ..)| {
            let is_live =
                one.allocated.time_ns <= time_ns && one.freed.is_none_or(|f| f.time_ns >= time_ns);
            is_live && address < one.end()
        })?;
        Some((allocation, *is_own))
    }
}

/// A Python line's stack has no native frames, so when it was made counts too.
fn is_nccls(trace: &Trace, inside: &Inside, allocation: &Allocation) -> bool {
    let (stack, time_ns) = (allocation.allocated.stack, allocation.allocated.time_ns);
    let frames = || trace.stacks.frames(stack);
    if allocation.holds_blocks
        || frames().any(|frame| trace.name(frame.function).ends_with("ncclMemAlloc"))
    {
        return false;
    }
    let mut modules = frames().filter_map(|frame| frame.module);
    let mut gaps = (trace.losses.gaps.iter()).filter(|gap| gap.process == allocation.process);
    modules.any(|module| trace.name(module).contains("libnccl"))
        || inside.has(allocation.process, time_ns)
        || frames().any(|frame| frame.is_python)
            && gaps.any(|gap| (gap.start_ns..gap.end_ns).contains(&time_ns))
}

fn address_spaces(trace: &Trace) -> Table<ProcessId, AddressSpace> {
    let inside = Inside::of(trace);
    let mut spaces: Table<_, _> = vec![AddressSpace::default(); trace.processes.len()].into();
    let drivers =
        (trace.allocations.iter()).filter(|one| !matches!(one.allocator, Allocator::Framework(_)));
    for one in drivers {
        spaces[one.process]
            .0
            .push((one.clone(), 0, is_nccls(trace, &inside, one)));
    }
    for AddressSpace(entries) in &mut spaces {
        entries.sort_by_key(|entry| entry.0.address);
        let mut furthest = 0;
        for entry in entries {
            furthest = entry.0.end().max(furthest);
            entry.1 = furthest;
        }
    }
    spaces
}

pub fn describe(trace: &mut Trace, all: &Collectives) {
    let works = trace.works.iter();
    let is_nccl: Table<WorkId, bool> = works.map(|(_, w)| is_nccl_kernel(trace, w)).collect();
    if !is_nccl.contains(&true) || !trace.any(|capabilities| capabilities.addresses) {
        return;
    }
    let spaces = address_spaces(trace);
    let mut known = FxHashMap::default();
    for index in 0..trace.ops.len() {
        let (id, op) = (OpId::from(index), trace.ops.raw[index]);
        if !is_nccl[op.work] {
            continue;
        }
        let calls = all
            .served_by(id)
            .map(|part| (part.member, part.kind, part.bytes, part.peer));
        let key = (op.accesses, op.stream, SmallVec::<[_; 1]>::from_iter(calls));
        trace.ops[id].accesses = *known.entry(key).or_insert_with(|| {
            let accesses = of_program(trace, all, &spaces[trace.process_of(op.stream)], id);
            (!accesses.is_empty()).then(|| trace.accesses.intern_ref(&accesses[..]))
        });
    }
}

fn of_program(trace: &Trace, all: &Collectives, space: &AddressSpace, op: OpId) -> Vec<Access> {
    let parts = Vec::from_iter(all.served_by(op));
    let device = device_of(trace, trace.ops[op].stream);
    let holder = |access: &Access| space.at(access.region.address, submitted_ns(trace, op));
    // In one process, a kernel may write straight into the buffer of another GPU's rank.
    let is_programs = |access: &&Access| {
        holder(access).is_none_or(|(one, is_own)| {
            !is_own && (one.device.is_none() || one.device == Some(device))
        })
    };
    let accesses = trace.accesses_of(op);
    let buffers = Vec::from_iter(accesses.iter().filter(is_programs).copied());
    let has_layout = matches!(&trace.work(op).kind, WorkKind::Kernel(kernel)
        if trace.name(kernel.full_name).contains("ncclDevKernelArgs"));
    if trace.ops[op].measured || !has_layout || buffers.len() == accesses.len() {
        return buffers;
    }
    let fits = |access: &Access| {
        let last = Region::contiguous(access.region.end() - 1, 1);
        holder(&Access {
            region: last,
            ..*access
        })
        .is_some_and(|(_, is_own)| !is_own)
    };
    let exact = match parts[..] {
        [only] => ranges(all, only, &buffers).filter(|ranges| ranges.iter().all(fits)),
        _ => None,
    };
    // The communicator's address stays, since it tells whose a graph's kernel is.
    let communicator = Access {
        mode: Mode::Read,
        ..accesses[0]
    };
    let buffers = exact.unwrap_or_else(|| pointers(&parts, buffers));
    [communicator].into_iter().chain(buffers).collect()
}

/// The bytes that a lone call is documented to touch. Its kernel's arguments hold the address to
/// receive into and then the one to send from, which are one if it works in place.
fn ranges(all: &Collectives, part: &Part, pointers: &[Access]) -> Option<Vec<Access>> {
    let (receive, send) = match pointers {
        [both] => (both.region.address, both.region.address),
        [receive, send] => (receive.region.address, send.region.address),
        _ => return None,
    };
    let share = part.bytes.filter(|_| part.is_exact)?;
    let whole = || part.kind.moved_bytes(share, all.size(all.meeting(part)));
    let is_root = || Some(all.members[part.member as usize].rank? == part.peer?);
    let (read, written) = match part.kind {
        Kind::AllReduce => (share, share),
        Kind::AllGather => (share, whole()?),
        Kind::ReduceScatter => (whole()?, share),
        Kind::Broadcast if is_root()? => (share, share * u64::from(receive != send)),
        Kind::Reduce => (share, share * u64::from(is_root()?)),
        Kind::Broadcast | Kind::Recv => (0, share),
        Kind::Send => (share, 0),
        _ => return None,
    };
    let written = receive..receive.checked_add(written)?;
    let read = send..send.checked_add(read)?;
    let spans = match part.kind == Kind::AllGather && written.contains(&send) {
        true => vec![
            (written.start..read.start, Mode::Write),
            (read.end..written.end, Mode::Write),
        ],
        false => vec![(written, Mode::Write)],
    };
    let spans = spans.into_iter().chain([(read, Mode::Read)]);
    let accesses = spans
        .filter(|(span, _)| !span.is_empty())
        .map(|(span, mode)| Access {
            region: Region::contiguous(span.start, span.end - span.start),
            mode,
            evidence: Evidence::Known,
        });
    Some(accesses.collect())
}

/// Which pointer of a group belongs to which call is not known, but they may all be used alike.
fn pointers(parts: &[&Part], mut pointers: Vec<Access>) -> Vec<Access> {
    let are_all = |kind: Kind| !parts.is_empty() && parts.iter().all(|part| part.kind == kind);
    let mode = match () {
        _ if are_all(Kind::Send) => Mode::Read,
        _ if are_all(Kind::Recv) => Mode::Write,
        _ if are_all(Kind::AllReduce) && pointers.len() == parts.len() => Mode::Write,
        _ => Mode::Unknown,
    };
    pointers.iter_mut().for_each(|pointer| pointer.mode = mode);
    pointers
}
