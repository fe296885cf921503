//! Allocations and memsets.

use super::invocation::{Invocation, decoders};
use super::observer;
use crate::cuda::handles;
use crate::cuda::pointers::{Attributes, attributes, context_syncs_memops};
use crate::cuda::zones::note_range;
use crate::ffi::c_text;
use crate::{clock, journal};
use cupti_sys::*;
use streamscope_format::{Action, Memory, Record, Region, Work};

/// Rules M8 and M11 say when a synchronous memset is complete at return.
pub(super) fn memset(target: Region, is_async: bool) -> Work {
    let Attributes {
        memory,
        sync_memops,
        ..
    } = attributes(target.address);
    let completes =
        !is_async && (memory == Memory::Pinned || sync_memops || context_syncs_memops());
    Work::Memset {
        target,
        memory,
        completes,
    }
}

fn allocated(call: &Invocation, address: u64, bytes: u64, memory: Memory) -> Option<Action> {
    note_range(address, bytes);
    Some(Action::Alloc {
        context: handles::owner_id(call.context),
        address,
        bytes,
        memory,
    })
}

thread_local! {
    static PINNED_BYTES_ASKED: std::cell::Cell<u64> = const { std::cell::Cell::new(0) };
}

fn pinned(call: &Invocation, address: u64, bytes: u64, is_padded: bool) -> Option<Action> {
    if let Some(observer) = observer::get() {
        observer.pinned(address, bytes, is_padded);
    }
    allocated(call, address, bytes, Memory::Pinned)
}

pub(super) fn allocated_in_order(address: u64, bytes: usize) -> Work {
    note_range(address, bytes as u64);
    Work::Alloc {
        address,
        bytes: bytes as u64,
    }
}

fn define_variable(name: &str, address: u64, bytes: u64) {
    note_range(address, bytes);
    journal::emit(Record::Variable {
        name: journal::intern(name),
        address,
        bytes,
        time_ns: clock::now_ns(),
    });
}

decoders! {
    /// The value's type differs between the variants, but not the place of anything else.
    fn set<const ELEMENT: u64, const IS_ASYNC: bool>(call, p: cuMemsetD32_v2_params) {
        let target = Region::contiguous(p.dstDevice, ELEMENT.saturating_mul(p.N as u64));
        call.enqueue(call.trailing_stream::<cuMemsetD32_v2_params>(IS_ASYNC), memset(target, IS_ASYNC))
    }

    fn set_planar<const ELEMENT: u64, const IS_ASYNC: bool>(call, p: cuMemsetD2D32_v2_params) {
        let target = Region::strided(p.dstDevice, ELEMENT.saturating_mul(p.Width as u64), p.Height as u64, p.dstPitch as u64);
        call.enqueue(call.trailing_stream::<cuMemsetD2D32_v2_params>(IS_ASYNC), memset(target, IS_ASYNC))
    }

    fn alloc_device(call, p: cuMemAlloc_v2_params) {
        allocated(call, *p.dptr, p.bytesize as u64, Memory::Device)
    }

    fn alloc_managed(call, p: cuMemAlloc_v2_params) {
        allocated(call, *p.dptr, p.bytesize as u64, Memory::Managed)
    }

    fn pad_pinned(_call, p: cuMemAlloc_v2_params) {
        PINNED_BYTES_ASKED.set(p.bytesize as u64);
        if let Some(observer) = observer::get() {
            p.bytesize = observer.pinned_bytes(p.bytesize);
        }
        None
    }

    fn alloc_pinned(call, p: cuMemAlloc_v2_params) {
        pinned(call, *p.dptr, PINNED_BYTES_ASKED.get(), true)
    }

    fn alloc_pitched(call, p: cuMemAllocPitch_v2_params) {
        allocated(call, *p.dptr, (*p.pPitch * p.Height) as u64, Memory::Device)
    }

    fn register(call, p: cuMemHostRegister_v2_params) {
        pinned(call, p.p as u64, p.bytesize as u64, false)
    }

    fn map(call, p: cuMemMap_params) {
        allocated(call, p.ptr, p.size as u64, Memory::Device)
    }

    fn import(call, address: *mut CUdeviceptr) {
        let Attributes { memory, range, .. } = attributes(**address);
        allocated(call, **address, range.end().saturating_sub(**address), memory)
    }

    fn map_external(call, p: cuExternalMemoryGetMappedBuffer_params) {
        allocated(call, *p.devPtr, (*p.bufferDesc).size, Memory::Device)
    }

    fn free(call, p: cuMemFree_v2_params) {
        (p.dptr != 0).then(|| Action::Free { context: handles::owner_id(call.context), address: p.dptr })
    }

    fn alloc_async(call, p: cuMemAllocAsync_params) {
        call.enqueue(p.hStream, allocated_in_order(*p.dptr, p.bytesize))
    }

    fn alloc_from_pool(call, p: cuMemAllocFromPoolAsync_params) {
        call.enqueue(p.hStream, allocated_in_order(*p.dptr, p.bytesize))
    }

    fn free_async(call, p: cuMemFreeAsync_params) {
        call.enqueue(p.hStream, if p.dptr == 0 { Work::Empty } else { Work::Free { address: p.dptr } })
    }

    /// Either output may be null.
    fn variable(_call, p: cuModuleGetGlobal_v2_params) {
        let address = *p.dptr.as_ref()?;
        define_variable(&c_text(p.name), address, p.bytes.as_ref().map_or(1, |&bytes| bytes as u64));
        None
    }
}
