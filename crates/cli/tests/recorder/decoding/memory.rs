//! Kinds of memory, and copies between them.

use super::*;

fn copy_labels(trace: &Trace) -> Vec<&'static str> {
    let label = |op| match &trace.work(op).kind {
        WorkKind::Copy(copy) => Some(copy.label()),
        _ => None,
    };
    trace.ops.keys().filter_map(label).collect()
}

#[test]
fn mappings_outlive_their_context_and_an_unmap_waits_for_nothing() {
    let guest = Guest::script(|| {
        let start = make!("cuMemAddressReserve", 2 * BYTES);
        let context = make!("cuCtxCreate_v4");
        for (address, handle) in [(start, 1), (start + BYTES as u64, 2)] {
            cu!("cuMemMap", address, BYTES, 0, handle);
        }
        cu!("cuCtxDestroy_v2", context);
        let stream = new_stream();
        fill(start + BYTES as u64, stream);
        if !is_bug() {
            cu!("cuStreamSynchronize", stream);
        }
        cu!("cuMemUnmap", start, 2 * BYTES);
    });
    tells_bug_from_fix(&guest, "error lifetime");
}

#[test]
fn memory_that_is_mapped_twice_is_one_buffer() {
    let guest = Guest::script(|| {
        for pages in [1, if is_bug() { 1 } else { 2 }] {
            let address = make!("cuMemAddressReserve", BYTES);
            cu!("cuMemMap", address, BYTES, 0, pages);
            fill(address, new_stream());
        }
    });
    tells_bug_from_fix(&guest, "error race");
}

#[test]
fn a_buffer_of_external_memory_is_an_allocation() {
    let guest = Guest::script(|| {
        let (mut address, [produce, _]) = (0x7000_0000_0000u64, kernels());
        let buffer = CUDA_EXTERNAL_MEMORY_BUFFER_DESC {
            size: BYTES as u64,
            ..blank()
        };
        cu!(
            "cuExternalMemoryGetMappedBuffer",
            &raw mut address,
            1,
            &raw const buffer
        );
        let stream = new_stream();
        script::launch(produce, stream, &[address]);
        script::launch(
            produce,
            if is_bug() { new_stream() } else { stream },
            &[address],
        );
    });
    tells_bug_from_fix(&guest, INFERRED_RACE);
}

#[test]
fn pools_and_mappings_may_be_host_memory() {
    let guest = Guest::script(|| {
        for place in [CU_MEM_LOCATION_TYPE_HOST_NUMA, CU_MEM_LOCATION_TYPE_DEVICE] {
            let properties = [1, 0, place, 0];
            make!(
                "cuMemAllocFromPoolAsync",
                BYTES,
                make!("cuMemPoolCreate", properties.as_ptr()),
                0
            );
            cu!(
                "cuMemMap",
                make!("cuMemAddressReserve", BYTES),
                BYTES,
                0,
                make!("cuMemCreate", BYTES, properties.as_ptr())
            );
        }
    });
    let kinds: Vec<_> = recorded(&guest)
        .allocations
        .iter()
        .map(|allocation| allocation.memory)
        .collect();
    assert_eq!(
        kinds,
        [
            Memory::Pinned,
            Memory::Pinned,
            Memory::Device,
            Memory::Device
        ]
    );
}

#[test]
fn the_devices_address_for_host_memory_is_the_same_buffer() {
    const WRITE_COMBINED: u32 = 4;
    let guest = Guest::script(|| {
        let host = make!("cuMemHostAlloc", BYTES, WRITE_COMBINED);
        let (on_device, stream) = (make!("cuMemHostGetDevicePointer_v2", host), new_stream());
        assert_ne!(on_device, host);
        script::launch(kernels()[0], stream, &[on_device]);
        cu!(
            "cuMemcpyAsync",
            make!("cuMemAlloc_v2", BYTES),
            host,
            BYTES,
            if is_bug() { new_stream() } else { stream }
        );
    });
    tells_bug_from_fix(&guest, INFERRED_RACE);
}

#[test]
fn a_batch_can_read_pageable_memory_in_stream_order() {
    extern "C" fn refill(_: *mut c_void) {}
    let guest = Guest::script(|| {
        let (source, stream) = (vec![0u8; BYTES].leak().as_ptr(), new_stream());
        let order = if is_bug() {
            CU_MEMCPY_SRC_ACCESS_ORDER_ANY
        } else {
            CU_MEMCPY_SRC_ACCESS_ORDER_STREAM
        };
        let attributes = CUmemcpyAttributes {
            srcAccessOrder: order,
            ..blank()
        };
        let (to, bytes, first) = (make!("cuMemAlloc_v2", BYTES), BYTES, 0usize);
        script::hold(stream);
        cu!("cuLaunchHostFunc", stream, refill as *const (), source);
        cu!(
            "cuMemcpyBatchAsync_v2",
            &raw const to,
            &raw const source,
            &raw const bytes,
            1,
            &raw const attributes,
            &raw const first,
            1,
            stream
        );
        cu!("cuStreamSynchronize", stream);
    });
    tells_bug_from_fix(&guest, "warning host-race");
}

#[test]
fn a_discard_writes() {
    let guest = Guest::script(|| {
        let (stream, bytes) = (new_stream(), BYTES);
        let buffer = make!("cuMemAllocManaged", BYTES);
        cu!(
            "cuMemDiscardBatchAsync",
            &raw const buffer,
            &raw const bytes,
            1,
            0,
            stream
        );
        let next = if is_bug() { new_stream() } else { stream };
        cu!(
            "cuMemDiscardAndPrefetchBatchAsync",
            &raw const buffer,
            &raw const bytes,
            1,
            0,
            0,
            0,
            0,
            next
        );
    });
    tells_bug_from_fix(&guest, "error race");
}

#[test]
fn a_download_from_mapped_host_memory_is_a_download() {
    let guest = Guest::script(|| {
        let [mapped, host] = [(); 2].map(|()| make!("cuMemHostAlloc", BYTES));
        let stream = new_stream();
        script::launch(kernels()[0], stream, &[mapped]);
        cu!("cuMemcpyDtoHAsync_v2", host, mapped, BYTES, stream);
        cu!("cuMemcpyHtoDAsync_v2", mapped, host, BYTES, stream);
    });
    assert_eq!(copy_labels(&recorded(&guest)), ["download", "upload"]);
    assert_eq!(messages(&guest), [""; 0]);
}
