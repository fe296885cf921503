//! Copies with attributes, whose members are unordered and may read their source early (rule M10).

use super::plan::{Extent, Operand, Plan, Start};
use crate::calls::invocation::decoders;
use crate::calls::order;
use crate::cuda::arrays;
use crate::ffi::c_array;
use cupti_sys::*;
use streamscope_format::{SourceOrder, Work};

fn member(plan: Plan, order: CUmemcpySrcAccessOrder) -> Work {
    let source_order = match order {
        CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL => SourceOrder::DuringCall,
        CU_MEMCPY_SRC_ACCESS_ORDER_ANY => SourceOrder::Any,
        _ => SourceOrder::StrictStream,
    };
    Plan {
        source_order,
        ..plan
    }
    .into_work(true)
}

/// # Safety
/// The arrays are as long as their counts say.
unsafe fn linear_members(p: &cuMemcpyBatchAsync_v2_params) -> Vec<Work> {
    // SAFETY: the caller's promise.
    let (targets, sources, sizes, attributes, firsts) = unsafe {
        (
            c_array(p.dsts, p.count),
            c_array(p.srcs, p.count),
            c_array(p.sizes, p.count),
            c_array(p.attrs, p.numAttrs),
            c_array(p.attrsIdxs, p.numAttrs),
        )
    };
    // Each attribute applies from its index up to that of the next.
    let order_of = |index| {
        let applying = firsts
            .partition_point(|&first| first <= index)
            .checked_sub(1);
        applying
            .and_then(|at| attributes.get(at))
            .map_or(CU_MEMCPY_SRC_ACCESS_ORDER_STREAM, |a| a.srcAccessOrder)
    };
    let copies = targets.iter().zip(sources).zip(sizes).enumerate();
    copies
        .map(|(index, ((&to, &from), &bytes))| {
            member(Plan::linear(to, from, bytes), order_of(index))
        })
        .collect()
}

/// Extents are in bytes between pointers, and in the array's elements otherwise.
fn element_bytes(copy: &CUDA_MEMCPY3D_BATCH_OP) -> Option<u64> {
    let is_array = |operand: &&CUmemcpy3DOperand| operand.type_ == CU_MEMCPY_OPERAND_TYPE_ARRAY;
    let Some(operand) = [&copy.src, &copy.dst].into_iter().find(is_array) else {
        return Some(1);
    };
    // SAFETY: the type tells which member is live.
    let shape = arrays::shape_of(unsafe { operand.op.array.array })?;
    arrays::element_bytes(shape.Format, shape.NumChannels)
}

fn volume_member(copy: &CUDA_MEMCPY3D_BATCH_OP) -> Work {
    let Some(element) = element_bytes(copy) else {
        return order::opaque("copy of a compressed or YUV array");
    };
    let CUextent3D {
        width,
        height,
        depth,
    } = copy.extent;
    let operand = |operand: &CUmemcpy3DOperand| {
        if operand.type_ == CU_MEMCPY_OPERAND_TYPE_ARRAY {
            // SAFETY: the type tells which member is live.
            let (array, CUoffset3D { x, y, z }) =
                unsafe { (operand.op.array.array, operand.op.array.offset) };
            return Operand::array(array, [x.saturating_mul(element as usize), y, z]);
        }
        // SAFETY: the type tells which member is live.
        let pointer = unsafe { operand.op.ptr };
        let or_packed =
            |length: usize, packed: usize| if length == 0 { packed } else { length } as u64;
        let pitch = or_packed(pointer.rowLength, width).saturating_mul(element);
        Operand::Pointer(Start {
            address: pointer.ptr,
            pitch,
            slice_pitch: pitch.saturating_mul(or_packed(pointer.layerHeight, height)),
        })
    };
    let extent = Extent {
        width_bytes: element.saturating_mul(width as u64),
        height: height as u64,
        depth: depth as u64,
    };
    member(
        Plan::new(operand(&copy.dst), operand(&copy.src), extent),
        copy.srcAccessOrder,
    )
}

decoders! {
    fn one_linear(call, p: cuMemcpyWithAttributesAsync_params) {
        let order = p.attr.as_ref().map_or(CU_MEMCPY_SRC_ACCESS_ORDER_STREAM, |attributes| attributes.srcAccessOrder);
        call.enqueue(p.hStream, member(Plan::linear(p.dst, p.src, p.size), order))
    }

    fn linear(call, p: cuMemcpyBatchAsync_v2_params) {
        call.enqueue_batch(p.hStream, linear_members(p), false)
    }

    /// The first version differs only in having one more parameter before the stream.
    fn with_fail_index(call, p: cuMemcpyBatchAsync_params) {
        call.enqueue_batch(p.hStream, linear_members(&*std::ptr::from_ref(p).cast()), false)
    }

    fn one_volume(call, p: cuMemcpy3DWithAttributesAsync_params) {
        call.enqueue(p.hStream, volume_member(p.op.as_ref()?))
    }

    fn volumes(call, p: cuMemcpy3DBatchAsync_v2_params) {
        call.enqueue_batch(p.hStream, c_array(p.opList, p.numOps).iter().map(volume_member).collect(), false)
    }

    fn volumes_with_fail_index(call, p: cuMemcpy3DBatchAsync_params) {
        call.enqueue_batch(p.hStream, c_array(p.opList, p.numOps).iter().map(volume_member).collect(), false)
    }
}
