//! What each kind of work does. A stream's call and a graph's node describe it alike.

use crate::device::{self, Lane, Point};
use crate::driver::graphs;
use crate::state::{Handle, Kernel, state};
use crate::tools::activity::Span;
use crate::tools::sanitizer;
use crate::{items, patch};
use cupti_sys::*;
use std::collections::BTreeMap;
use std::sync::Mutex;

/// One piece of work, in the form that the driver gives a graph's node.
pub type Work = CUgraphNodeParams;

/// The node of an executable graph that some work is.
#[derive(Clone, Copy)]
pub struct InGraph {
    pub executable: Handle,
    pub node: Handle,
}

/// The latest record of each event.
static EVENTS: Mutex<BTreeMap<Handle, Point>> = Mutex::new(BTreeMap::new());

pub fn record_of(event: Handle) -> Vec<Point> {
    EVENTS
        .lock()
        .unwrap()
        .get(&event)
        .into_iter()
        .copied()
        .collect()
}

/// The newer descriptors in the union begin as the older ones do.
pub unsafe fn work<Descriptor>(kind: CUgraphNodeType, descriptor: Descriptor) -> Work {
    let mut work = Work {
        type_: kind,
        ..std::mem::zeroed()
    };
    descriptor_of::<Descriptor>(&mut work).write(descriptor);
    work
}

pub unsafe fn descriptor_of<Descriptor>(work: &mut Work) -> *mut Descriptor {
    match work.type_ {
        CU_GRAPH_NODE_TYPE_MEMCPY => (&raw mut work.__bindgen_anon_1.memcpy.copyParams).cast(),
        _ => (&raw mut work.__bindgen_anon_1).cast(),
    }
}

pub unsafe fn submit(stream: Handle, work: Work) -> Result<(), CUresult> {
    if graphs::capture(stream, work)? {
        Ok(())
    } else {
        run(stream, work, None)
    }
}

pub unsafe fn run(stream: Handle, work: Work, place: Option<InGraph>) -> Result<(), CUresult> {
    let (lane, members) = (Lane::of(stream), work.__bindgen_anon_1);
    let node = place.map_or(0, |place| place.node);
    match work.type_ {
        CU_GRAPH_NODE_TYPE_KERNEL => launch(stream, &members.kernel, place)?,
        CU_GRAPH_NODE_TYPE_MEMCPY => copy(lane, &members.memcpy.copyParams, node),
        CU_GRAPH_NODE_TYPE_MEMSET => set(lane, &members.memset, node),
        CU_GRAPH_NODE_TYPE_HOST => {
            let (function, data) = (
                members.host.fn_.ok_or(CUDA_ERROR_INVALID_VALUE)?,
                members.host.userData as usize,
            );
            lane.submit(vec![], true, move || function(data as _));
        }
        CU_GRAPH_NODE_TYPE_EVENT_RECORD => {
            let point = lane.submit(vec![], false, || {});
            EVENTS
                .lock()
                .unwrap()
                .insert(members.eventRecord.event as Handle, point);
        }
        CU_GRAPH_NODE_TYPE_WAIT_EVENT => {
            lane.submit(record_of(members.eventWait.event as Handle), false, || {});
        }
        CU_GRAPH_NODE_TYPE_BATCH_MEM_OP => {
            for operation in items(members.memOp.paramArray, members.memOp.count as usize) {
                use_value(lane, operation);
            }
        }
        _ => {}
    }
    Ok(())
}

/// A launch's kernel, and its arguments as one block.
pub unsafe fn arguments_of(
    launch: &CUDA_KERNEL_NODE_PARAMS_v3,
) -> Result<(Kernel, Vec<u64>), CUresult> {
    let handle = if launch.func.is_null() {
        launch.kern as Handle
    } else {
        launch.func as Handle
    };
    let kernel = *state().kernels.get(handle)?;
    let bytes = kernel
        .layout
        .last()
        .map_or(0, |[offset, size]| offset + size);
    let mut packed = vec![0u64; bytes.div_ceil(8)];
    for (index, &[offset, size]) in kernel.layout.iter().enumerate() {
        // In `extra`, the block follows the first key.
        let source: *const u8 = match launch.kernelParams.is_null() {
            true => launch.extra.add(1).read().byte_add(offset).cast(),
            false => launch.kernelParams.add(index).read().cast(),
        };
        source.copy_to(packed.as_mut_ptr().byte_add(offset).cast(), size);
    }
    Ok((kernel, packed))
}

unsafe fn launch(
    stream: Handle,
    launch: &CUDA_KERNEL_NODE_PARAMS_v3,
    place: Option<InGraph>,
) -> Result<(), CUresult> {
    let (kernel, arguments) = arguments_of(launch)?;
    let body = move || {
        kernel
            .body
            .into_iter()
            .for_each(|body| body(arguments.as_ptr()))
    };
    if kernel.is_recorders {
        Lane::of(stream).submit(vec![], false, move || {
            patch::measure(patch::Grid::default(), body)
        });
        return Ok(());
    }
    let grid = sanitizer::announce_launch(stream, kernel.name, launch, place);
    let span = Span::of_kernel(kernel.name, launch, place.map_or(0, |place| place.node));
    Lane::of(stream).submit(vec![], kernel.body.is_some(), move || {
        span.time(|| patch::measure(grid, body))
    });
    Ok(())
}

pub fn is_pageable(address: u64) -> bool {
    state().allocation_at(address).is_none()
}

unsafe fn copy(lane: Lane, copy: &CUDA_MEMCPY3D, node: Handle) {
    let (width, height, depth) = (copy.WidthInBytes, copy.Height.max(1), copy.Depth.max(1));
    // An array has no bytes here, and so no rows.
    let rows = |kind, host: u64, device: u64, [x, y, z, pitch, slice]: [usize; 5]| -> Vec<u64> {
        let base = if kind == CU_MEMORYTYPE_HOST {
            host
        } else {
            device
        };
        let count = if kind == CU_MEMORYTYPE_ARRAY {
            0
        } else {
            height * depth
        };
        let offset = |row| x + (y + row % height + (z + row / height) * slice) * pitch;
        (0..count).map(|row| base + offset(row) as u64).collect()
    };
    let from = [
        copy.srcXInBytes,
        copy.srcY,
        copy.srcZ,
        copy.srcPitch,
        copy.srcHeight,
    ];
    let to = [
        copy.dstXInBytes,
        copy.dstY,
        copy.dstZ,
        copy.dstPitch,
        copy.dstHeight,
    ];
    let sources = rows(
        copy.srcMemoryType,
        copy.srcHost as u64,
        copy.srcDevice,
        from,
    );
    let targets = rows(copy.dstMemoryType, copy.dstHost as u64, copy.dstDevice, to);
    // Outside a graph, a pageable source is read at the call, and a pageable target is waited for.
    let [is_staged, blocks] = [&sources, &targets]
        .map(|rows| node == 0 && rows.first().is_some_and(|&row| is_pageable(row)));
    let fetch = move || {
        let mut rows = vec![vec![0; width]; sources.len()];
        sources
            .iter()
            .zip(&mut rows)
            .for_each(|(&source, row)| device::read(source, row));
        rows
    };
    let staged = is_staged.then(&fetch);
    let store = move || {
        targets
            .iter()
            .zip(staged.unwrap_or_else(fetch))
            .for_each(|(&target, row)| device::write(target, &row));
    };
    let span = Span::open(CUPTI_ACTIVITY_KIND_MEMCPY, node);
    let end = lane.submit(vec![], false, move || span.time(store));
    if blocks {
        device::wait(&[end]);
    }
}

unsafe fn set(lane: Lane, set: &CUDA_MEMSET_NODE_PARAMS_v2, node: Handle) {
    let CUDA_MEMSET_NODE_PARAMS_v2 {
        dst,
        pitch,
        value,
        elementSize,
        width,
        height,
        ..
    } = *set;
    let fill = move || {
        let row = value.to_le_bytes()[..elementSize as usize].repeat(width);
        (0..height).for_each(|index| device::write(dst + (index * pitch) as u64, &row));
    };
    let span = Span::open(CUPTI_ACTIVITY_KIND_MEMSET, node);
    lane.submit(vec![], false, move || span.time(fill));
}

unsafe fn use_value(lane: Lane, operation: &CUstreamBatchMemOpParams) {
    let (bytes, is_wait) = match operation.operation {
        CU_STREAM_MEM_OP_WAIT_VALUE_32 => (4, true),
        CU_STREAM_MEM_OP_WAIT_VALUE_64 => (8, true),
        CU_STREAM_MEM_OP_WRITE_VALUE_32 => (4, false),
        CU_STREAM_MEM_OP_WRITE_VALUE_64 => (8, false),
        _ => return,
    };
    let (operands, unused_bits) = (operation.waitValue, 64 - 8 * bytes);
    let value = operands.__bindgen_anon_1.value64;
    let is_met = move || {
        let mut held = [0; 8];
        device::read(operands.address, &mut held[..bytes]);
        let [held, value] = [u64::from_le_bytes(held), value].map(|word| word << unused_bits);
        match operands.flags & !CU_STREAM_WAIT_VALUE_FLUSH {
            CU_STREAM_WAIT_VALUE_EQ => held == value,
            CU_STREAM_WAIT_VALUE_AND => held & value != 0,
            CU_STREAM_WAIT_VALUE_NOR => !(held | value) >> unused_bits != 0,
            _ => held.wrapping_sub(value) as i64 >= 0,
        }
    };
    lane.submit(vec![], is_wait, move || {
        if !is_wait {
            return device::write(operands.address, &value.to_le_bytes()[..bytes]);
        }
        while !is_met() {
            std::thread::sleep(std::time::Duration::from_micros(100));
        }
    });
}
