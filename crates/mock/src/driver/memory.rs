//! Allocations, copies and memsets. Device memory is host memory that only the mock touches.

use crate::device::{self, Lane};
use crate::items;
use crate::state::{Allocation, Handle, current_context, new_handle, state};
use crate::work::{submit, work};
use cupti_sys::*;
use std::ptr::null_mut;

const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;
const WRITE_COMBINED: u32 = 4;
/// In the handle of a pool or of pages.
const ON_HOST: Handle = 1 << 62;

/// The exporter, its address and ours, for each time that a handle is open.
static OPENED: std::sync::Mutex<Vec<[u64; 3]>> = std::sync::Mutex::new(Vec::new());

fn handle_for(place: CUmemLocationType) -> Handle {
    new_handle()
        | if place == CU_MEM_LOCATION_TYPE_DEVICE {
            0
        } else {
            ON_HOST
        }
}

fn kind_behind(handle: Handle) -> CUmemorytype {
    if handle & ON_HOST == 0 {
        CU_MEMORYTYPE_DEVICE
    } else {
        CU_MEMORYTYPE_HOST
    }
}

/// Pinned memory is a shared mapping, as the real driver's is. With an `address`, it is mapped there.
pub unsafe fn map(address: u64, bytes: usize, sharing: i32) -> Result<u64, CUresult> {
    let place = if address == 0 {
        0
    } else {
        libc::MAP_FIXED_NOREPLACE
    };
    let start = libc::mmap(
        address as _,
        bytes,
        READ_WRITE,
        sharing | place | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE,
        -1,
        0,
    );
    (start != libc::MAP_FAILED)
        .then_some(start as u64)
        .ok_or(CUDA_ERROR_OUT_OF_MEMORY)
}

fn define(start: u64, bytes: usize, kind: CUmemorytype, backing: u64) -> u64 {
    let mut attributes = [0; 32];
    for (attribute, value) in [
        (CU_POINTER_ATTRIBUTE_CONTEXT, current_context()),
        (CU_POINTER_ATTRIBUTE_MEMORY_TYPE, kind.into()),
        (CU_POINTER_ATTRIBUTE_DEVICE_POINTER, start),
        (
            CU_POINTER_ATTRIBUTE_HOST_POINTER,
            if kind == CU_MEMORYTYPE_HOST { start } else { 0 },
        ),
        (CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, start),
        (CU_POINTER_ATTRIBUTE_RANGE_SIZE, bytes as u64),
        (CU_POINTER_ATTRIBUTE_MAPPED, 1),
    ] {
        attributes[attribute as usize] = value;
    }
    state().memory.set(
        start,
        Allocation {
            attributes,
            backing,
        },
    )
}

unsafe fn allocate(bytes: usize) -> Result<u64, CUresult> {
    let start = map(0, bytes, libc::MAP_PRIVATE)?;
    Ok(define(start, bytes, CU_MEMORYTYPE_DEVICE, start))
}

unsafe fn answer(attribute: CUpointer_attribute, output: *mut u8, address: u64) {
    let value = state()
        .allocation_at(address)
        .map_or(0, |(allocation, offset)| {
            match (attribute, allocation.attribute(attribute)) {
                (
                    CU_POINTER_ATTRIBUTE_DEVICE_POINTER | CU_POINTER_ATTRIBUTE_HOST_POINTER,
                    start @ 1..,
                ) => start + offset,
                (_, value) => value,
            }
        });
    let bytes = match attribute {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE
        | CU_POINTER_ATTRIBUTE_SYNC_MEMOPS
        | CU_POINTER_ATTRIBUTE_IS_MANAGED
        | CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        | CU_POINTER_ATTRIBUTE_MAPPED => 4,
        _ => 8,
    };
    output.copy_from(value.to_le_bytes().as_ptr(), bytes);
}

unsafe fn copy(to: u64, from: u64, bytes: usize, stream: Handle) -> Result<(), CUresult> {
    let copy = CUDA_MEMCPY3D {
        srcMemoryType: CU_MEMORYTYPE_UNIFIED,
        srcDevice: from,
        dstMemoryType: CU_MEMORYTYPE_UNIFIED,
        dstDevice: to,
        WidthInBytes: bytes,
        Height: 1,
        Depth: 1,
        ..std::mem::zeroed()
    };
    submit(stream, work(CU_GRAPH_NODE_TYPE_MEMCPY, copy))
}

unsafe fn set(
    dst: u64,
    value: u32,
    elementSize: u32,
    width: usize,
    stream: Handle,
) -> Result<(), CUresult> {
    submit(
        stream,
        work(
            CU_GRAPH_NODE_TYPE_MEMSET,
            CUDA_MEMSET_NODE_PARAMS {
                dst,
                pitch: 0,
                value,
                elementSize,
                width,
                height: 1,
            },
        ),
    )
}

entry_points! {
    fn cuMemAlloc_v2 | cuMemAllocAsync(address: *mut u64, bytes: usize) { *address = allocate(bytes)? }
    fn cuMemPoolCreate(pool: *mut Handle, properties: *const [u32; 3]) { *pool = handle_for((*properties)[2]) }
    fn cuMemCreate(pages: *mut Handle, _bytes: usize, properties: *const [u32; 3]) { *pages = handle_for((*properties)[2]) }
    fn cuMemAllocFromPoolAsync(address: *mut u64, bytes: usize, pool: Handle) {
        let start = map(0, bytes, libc::MAP_PRIVATE)?;
        *address = define(start, bytes, kind_behind(pool), start)
    }
    fn cuMemAllocManaged(address: *mut u64, bytes: usize) {
        *address = allocate(bytes)?;
        state().memory.get(*address)?.attributes[CU_POINTER_ATTRIBUTE_IS_MANAGED as usize] = 1
    }
    fn cuIpcGetMemHandle | cuMemPoolExportPointer | cuIpcGetEventHandle(handle: *mut [u64; 8], object: u64) {
        *handle = [std::process::id().into(), object, 0, 0, 0, 0, 0, 0]
    }
    /// The other process's allocation is one page, and its bytes are not really shared.
    fn cuMemPoolImportPointer(address: *mut u64) { *address = allocate(4096)? }
    /// A handle that is open already gives the same address.
    fn cuIpcOpenMemHandle_v2(address: *mut u64, process: u64, object: u64) {
        let mut opened = OPENED.lock().unwrap();
        let known = opened.iter().find(|it| it[..2] == [process, object]).map(|it| it[2]);
        *address = known.map_or_else(|| allocate(4096), Ok)?;
        opened.push([process, object, *address])
    }
    fn cuIpcCloseMemHandle(address: u64) {
        let mut opened = OPENED.lock().unwrap();
        let position = opened.iter().position(|it| it[2] == address).ok_or(CUDA_ERROR_INVALID_VALUE)?;
        opened.remove(position);
        if opened.iter().all(|it| it[2] != address) {
            cuMemFree_v2(address);
        }
    }
    fn cuMemImportFromShareableHandle(pages: *mut Handle) { *pages = new_handle() }
    fn cuMemAddressReserve(address: *mut u64, bytes: usize) { *address = map(0, bytes, libc::MAP_PRIVATE)? }
    fn cuMemMap(address: u64, bytes: usize, _offset: usize, pages: Handle) {
        define(address, bytes, kind_behind(pages), address);
        state().memory.get(address)?.attributes[CU_POINTER_ATTRIBUTE_CONTEXT as usize] = 0
    }
    /// Devices reach write-combined memory by a second address.
    fn cuMemHostAlloc(address: *mut u64, bytes: usize, flags: u32) {
        cuMemAllocHost_v2(address, bytes);
        let mut state = state();
        let allocation = state.memory.get(*address)?;
        if flags & WRITE_COMBINED != 0 {
            allocation.attributes[CU_POINTER_ATTRIBUTE_DEVICE_POINTER as usize] = allocation.backing;
        }
    }
    fn cuMemAllocHost_v2(address: *mut u64, bytes: usize) {
        let start = map(0, bytes, libc::MAP_SHARED)?;
        let same_pages = libc::mremap(start as _, 0, bytes, libc::MREMAP_MAYMOVE, null_mut::<u8>());
        *address = define(start, bytes, CU_MEMORYTYPE_HOST, same_pages as u64)
    }
    fn cuMemHostRegister_v2(address: u64, bytes: usize) { define(address, bytes, CU_MEMORYTYPE_HOST, 0) }
    fn cuMemHostGetDevicePointer_v2(on_device: *mut u64, address: u64) { answer(CU_POINTER_ATTRIBUTE_DEVICE_POINTER, on_device.cast(), address) }
    fn cuMemFree_v2 | cuMemHostUnregister(address: u64) {
        device::wait(&device::all_ends());
        state().memory.forget(address)
    }
    fn cuMemFreeHost(address: u64) {
        device::wait(&device::all_ends());
        let bytes = state().memory.remove(address)?.attribute(CU_POINTER_ATTRIBUTE_RANGE_SIZE);
        libc::munmap(address as _, bytes as usize)
    }
    fn cuMemUnmap(address: u64, bytes: u64) { state().memory.0.retain(|start, _| !(address..address + bytes).contains(start)) }
    fn cuPointerGetAttributes(count: u32, attributes: *const CUpointer_attribute, outputs: *const *mut u8, address: u64) {
        for (&attribute, &output) in items(attributes, count as usize).iter().zip(items(outputs, count as usize)) {
            answer(attribute, output, address);
        }
    }
    fn cuArray3DCreate_v2(array: *mut Handle, shape: *const CUDA_ARRAY3D_DESCRIPTOR) { *array = state().arrays.add(*shape) }
    fn cuArray3DGetDescriptor_v2(shape: *mut CUDA_ARRAY3D_DESCRIPTOR, array: Handle) { *shape = *state().arrays.get(array)? }

    fn cuMemcpyAsync | cuMemcpyHtoDAsync_v2 | cuMemcpyDtoHAsync_v2 | cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: Handle) {
        copy(to, from, bytes, stream)?
    }
    fn cuMemcpy | cuMemcpyHtoD_v2 | cuMemcpyDtoH_v2 | cuMemcpyDtoD_v2(to: u64, from: u64, bytes: usize) {
        if bytes > 0 {
            copy(to, from, bytes, 0)?;
            device::wait(&Lane::of(0).ends())
        }
    }
    fn cuMemcpy3DAsync_v2(copy: *const CUDA_MEMCPY3D, stream: Handle) { submit(stream, work(CU_GRAPH_NODE_TYPE_MEMCPY, *copy))? }
    fn cuMemsetD8Async(address: u64, value: u8, count: usize, stream: Handle) { set(address, value.into(), 1, count, stream)? }
    fn cuMemsetD32Async(address: u64, value: u32, count: usize, stream: Handle) { set(address, value, 4, count, stream)? }
}
