//! Allocations and memsets.

use super::invocation::{Decoder, Invocation, current_stack, decoders};
use super::observer;
use crate::cuda::pointers::{Attributes, attributes, context_syncs_memops};
use crate::cuda::zones::note_range;
use crate::cuda::{handles, mappings, pointers, pools};
use crate::ffi::{c_array, c_text};
use crate::frameworks::shortage;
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
    // `cuMemHostGetDevicePointer` is one of several calls by which the program may learn of it.
    let device_address = (memory == Memory::Pinned).then(|| attributes(address).device_address);
    let device_address = device_address
        .filter(|&other| other != address)
        .unwrap_or(0);
    if device_address != 0 {
        note_range(device_address, bytes);
    }
    Some(Action::Alloc {
        context: handles::owner_id(call.context),
        address,
        bytes,
        memory,
        device_address,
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

pub(super) fn allocated_in_order(address: u64, bytes: usize, on_host: bool) -> Work {
    note_range(address, bytes as u64);
    Work::Alloc {
        address,
        bytes: bytes as u64,
        on_host,
    }
}

/// # Safety
/// Both arrays are null or have `count` items.
unsafe fn discards(addresses: *const CUdeviceptr, sizes: *const usize, count: usize) -> Vec<Work> {
    // SAFETY: the caller's promise.
    let ranges = unsafe { c_array(addresses, count).iter().zip(c_array(sizes, count)) };
    ranges
        .map(|(&address, &bytes)| Work::Discard {
            target: Region::contiguous(address, bytes as u64),
        })
        .collect()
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

/// None for the calls that ask for the host's memory.
pub(super) fn on_shortage(name: &str) -> Option<Decoder> {
    match name {
        "cuMemAlloc_v2"
        | "cuMemAllocManaged"
        | "cuMemAllocAsync"
        | "cuMemAllocFromPoolAsync"
        | "cuMemCreate" => Some(refused),
        "cuMemAllocPitch_v2" => Some(refused_pitched),
        _ if name.contains("Host") => None,
        _ => Some(|_| refused_bytes(0)),
    }
}

fn refused_bytes(bytes: usize) -> Option<Action> {
    shortage::record(None, bytes as u64, current_stack());
    None
}

decoders! {
    /// Each has the size as its second parameter.
    fn refused(_call, p: cuMemAlloc_v2_params) {
        refused_bytes(p.bytesize)
    }

    fn refused_pitched(_call, p: cuMemAllocPitch_v2_params) {
        refused_bytes(p.WidthInBytes.saturating_mul(p.Height))
    }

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
        let (address, bytes) = (p.ptr, p.size as u64);
        note_range(address, bytes);
        let is_on_host = attributes(address).memory == Memory::Pinned;
        let memory = if is_on_host { Memory::Pinned } else { Memory::Device };
        // This defines the device, if the mapping is the first that the program does with it.
        handles::context_id(call.context);
        Some(Action::Map { address, bytes, memory, device: pointers::device_of(address) })
    }

    /// Its two parameters are the first of `cuMemMap`.
    fn unmap(_call, p: cuMemMap_params) {
        mappings::remove(p.ptr..p.ptr.saturating_add(p.size as u64));
        Some(Action::Unmap { address: p.ptr, bytes: p.size as u64 })
    }

    fn discard(call, p: cuMemDiscardBatchAsync_params) {
        call.enqueue_batch(p.hStream, discards(p.dptrs, p.sizes, p.count), false)
    }

    fn discard_and_prefetch(call, p: cuMemDiscardAndPrefetchBatchAsync_params) {
        call.enqueue_batch(p.hStream, discards(p.dptrs, p.sizes, p.count), false)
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
        pools::follow(*p.dptr);
        call.enqueue(p.hStream, allocated_in_order(*p.dptr, p.bytesize, false))
    }

    fn alloc_from_pool(call, p: cuMemAllocFromPoolAsync_params) {
        let on_host = attributes(*p.dptr).memory == Memory::Pinned;
        if !on_host {
            pools::follow(*p.dptr);
        }
        call.enqueue(p.hStream, allocated_in_order(*p.dptr, p.bytesize, on_host))
    }

    fn destroy_pool(_call, pool: CUmemoryPool) {
        pools::forget(*pool);
        None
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
