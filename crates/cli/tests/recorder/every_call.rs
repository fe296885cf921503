//! Every arm of the call decoder runs, and a snapshot says what it gave.
//!
//! Most are reached by captures of `tests/gpu/programs/every_call.cu`. A script makes the calls
//! that need a second GPU or process, managed memory, or another release of CUDA.

use crate::decoded::records;
use crate::guest::{Guest, TRACE};
use cupti_sys::*;
use serde_json::json;
use std::collections::HashSet;
use std::ffi::c_void;
use std::mem::zeroed;
use streamscope_format::{Action, Record, Work};
use streamscope_mock::script::{self, pair};
use streamscope_mock::{cu, make};

const UNDER_CUPTI: &str = include_str!("../../../mock/captures/every_call.cupti.txt");
const UNDER_SANITIZER: &str = include_str!("../../../mock/captures/every_call.sanitizer.txt");
const SNAPSHOTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/recorder/snapshots");
/// Runtime calls are in no snapshot. This arm gives `cuStreamAddCallback` its user data there.
const RUNTIME_ARM: &str = "cudaStreamAddCallback";

#[test]
fn no_arm_of_the_decoder_goes_untested() {
    let table = include_str!("../../../recorder/src/calls/table.rs");
    let arms = table
        .split_once("fn decoders(")
        .unwrap()
        .1
        .split_once("_ => None")
        .unwrap()
        .0;
    let read =
        |name| std::fs::read_to_string(format!("{SNAPSHOTS}/recorder__every_call__{name}.snap"));
    let snapshots = ["captured", "scripted"].map(|name| read(name).unwrap());
    let lines = snapshots.iter().flat_map(|snapshot| snapshot.lines());
    let succeeded: HashSet<_> = lines
        .filter(|line| !line.contains(" failed with "))
        .filter_map(|line| line.split(' ').next())
        .collect();
    let is_reached =
        |name: &str| succeeded.contains(name) || name == RUNTIME_ARM && UNDER_CUPTI.contains(name);
    let patterns: Vec<_> = arms.rsplit_once("=>").unwrap().0.split("=>").collect();
    assert!(patterns.len() > 100, "the table has moved");
    for pattern in patterns {
        let names: Vec<_> = pattern.split('"').skip(1).step_by(2).collect();
        assert!(
            names.iter().copied().any(is_reached),
            "nothing here calls {names:?}"
        );
    }
}

/// The correlation ids of the calls that launched something.
fn launches(records: &[Record]) -> HashSet<i64> {
    let is_kernel = |work: &Work| matches!(work, Work::Kernel(_));
    let launches = |action: &Action| match action {
        Action::Enqueue { work, .. } => is_kernel(work),
        Action::EnqueueBatch { works, .. } => works.iter().any(is_kernel),
        _ => matches!(action, Action::LaunchGraph { .. }),
    };
    let correlation = |record: &Record| match record {
        Record::Call(call) if launches(&call.action) => Some(call.correlation),
        _ => None,
    };
    records.iter().filter_map(correlation).collect()
}

#[test]
fn real_callbacks_decode_alike_under_both_back_ends() {
    let guest = Guest::script(|| {
        let is_check =
            std::env::var(streamscope_format::settings::MODE).is_ok_and(|mode| mode == "check");
        script::replay(if is_check {
            UNDER_SANITIZER
        } else {
            UNDER_CUPTI
        });
    });
    guest.run("record", "", 0);
    let decoded = guest.decoded();
    insta::assert_snapshot!("captured", decoded);
    assert_eq!(guest.hazards(), [""; 0]);
    let coverage = &guest.json("report")["coverage"];
    assert_eq!(coverage["losses"], json!([]), "{coverage}");

    guest.run("check", "", 0);
    assert_eq!(
        guest.decoded().lines().collect::<Vec<_>>(),
        decoded.lines().collect::<Vec<_>>()
    );
    assert_eq!(guest.hazards(), [""; 0]);
    let records = records(&guest.path(TRACE));
    let measured = records.iter().filter_map(|record| match record {
        Record::Footprint(footprint) => Some(footprint.correlation),
        _ => None,
    });
    assert_eq!(measured.collect::<HashSet<_>>(), launches(&records));
}

/// What the scripted calls work on.
#[derive(Clone, Copy)]
struct Objects {
    stream: u64,
    near: u64,
    managed: u64,
}

fn peer_copies(Objects { stream, near, .. }: Objects) {
    let [first, second] = [0, 1].map(|device| make!("cuDevicePrimaryCtxRetain", device));
    cu!("cuCtxPushCurrent_v2", second);
    let far = make!("cuMemAlloc_v2", 8192);
    make!("cuCtxPopCurrent_v2");
    cu!("cuMemcpyPeerAsync", far, second, near, first, 33, stream);
    let copy = CUDA_MEMCPY3D_PEER {
        srcMemoryType: CU_MEMORYTYPE_DEVICE,
        srcDevice: far,
        srcContext: second as _,
        srcPitch: 64,
        srcHeight: 2,
        dstMemoryType: CU_MEMORYTYPE_DEVICE,
        dstDevice: near,
        dstContext: first as _,
        dstPitch: 128,
        dstHeight: 2,
        WidthInBytes: 34,
        Height: 2,
        Depth: 3,
        // SAFETY: zeroes are a descriptor's defaults.
        ..unsafe { zeroed() }
    };
    cu!("cuMemcpy3DPeer", &raw const copy);
    cu!("cuMemcpy3DPeerAsync", &raw const copy, stream);
}

/// CUDA 12 has a parameter for the index that failed, and 13.2 has batches of one.
fn batches_of_other_releases(
    Objects {
        stream,
        near,
        managed,
    }: Objects,
) {
    // SAFETY: zeroes are a descriptor's defaults.
    let (mut attributes, mut volume): (CUmemcpyAttributes, CUDA_MEMCPY3D_BATCH_OP) =
        unsafe { zeroed() };
    attributes.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_ANY;
    let (targets, sources, sizes, first) = (
        [near, near + 64],
        [managed, managed + 128],
        [35u64, 36],
        0u64,
    );
    cu!(
        "cuMemcpyBatchAsync",
        targets.as_ptr(),
        sources.as_ptr(),
        sizes.as_ptr(),
        2,
        &raw const attributes,
        &raw const first,
        1,
        0,
        stream
    );
    cu!(
        "cuMemcpyWithAttributesAsync",
        near,
        managed,
        37,
        &raw const attributes,
        stream
    );
    cu!("cuStreamSynchronize", stream);
    (volume.src.type_, volume.dst.type_) = (
        CU_MEMCPY_OPERAND_TYPE_POINTER,
        CU_MEMCPY_OPERAND_TYPE_POINTER,
    );
    (
        volume.src.op.ptr.ptr,
        volume.dst.op.ptr.ptr,
        volume.dst.op.ptr.rowLength,
    ) = (near, managed, 256);
    volume.extent = CUextent3D {
        width: 38,
        height: 2,
        depth: 2,
    };
    volume.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL;
    cu!("cuMemcpy3DBatchAsync", 1, &raw const volume, 0, 0, stream);
    cu!(
        "cuMemcpy3DWithAttributesAsync",
        &raw const volume,
        0,
        stream
    );
}

fn managed_memory(
    Objects {
        stream, managed, ..
    }: Objects,
) {
    let (starts, sizes) = ([managed, managed + 1024], [39u64, 40]);
    cu!("cuMemPrefetchAsync", managed, 41, 0, stream);
    cu!(
        "cuMemPrefetchAsync_v2",
        managed,
        42,
        pair(CU_MEM_LOCATION_TYPE_DEVICE, 0),
        0,
        stream
    );
    cu!(
        "cuMemPrefetchBatchAsync",
        starts.as_ptr(),
        sizes.as_ptr(),
        2,
        0,
        0,
        0,
        0,
        stream
    );
    cu!(
        "cuMemDiscardBatchAsync",
        starts.as_ptr(),
        sizes.as_ptr(),
        2,
        0,
        stream
    );
    cu!(
        "cuMemDiscardAndPrefetchBatchAsync",
        starts.as_ptr(),
        sizes.as_ptr(),
        1,
        0,
        0,
        0,
        0,
        stream
    );
    cu!("cuStreamAttachMemAsync", stream, managed, 0, 4);
}

fn shared_with_others(Objects { stream, .. }: Objects) {
    let imported = make!("cuIpcOpenMemHandle_v2");
    cu!("cuIpcCloseMemHandle", imported);
    make!("cuIpcOpenEventHandle");
    let (mut handle, pages) = ([0u64; 8], make!("cuMemImportFromShareableHandle", -1i64, 1));
    for name in ["cuIpcGetMemHandle", "cuMemPoolExportPointer"] {
        cu!(name, &raw mut handle, imported);
    }
    cu!("cuMemExportToShareableHandle", &raw mut handle, pages, 8);
    make!("cuMemPoolImportPointer", 0, &raw const handle);
    let (mut buffer, offset_and_size) = (make!("cuMemAddressReserve", 4096), [16u64, 43]);
    cu!(
        "cuExternalMemoryGetMappedBuffer",
        &raw mut buffer,
        1,
        offset_and_size.as_ptr()
    );
    cu!("cuSignalExternalSemaphoresAsync", 0, 0, 0, stream);
    cu!("cuWaitExternalSemaphoresAsync", 0, 0, 0, stream);
    cu!("cuMemBatchDecompressAsync", 0, 0, 0, 0, stream);
}

extern "C" fn host_function(_: *mut c_void) {}

fn graphs_of_other_releases(
    Objects {
        stream,
        near,
        managed,
    }: Objects,
) {
    // SAFETY: zeroes are a descriptor's defaults.
    let (mut host, mut read_back, mut launch): (
        CUgraphNodeParams,
        CUgraphNodeParams,
        CUDA_KERNEL_NODE_PARAMS,
    ) = unsafe { zeroed() };
    (host.type_, host.__bindgen_anon_1.host.fn_) =
        (CU_GRAPH_NODE_TYPE_HOST, Some(host_function as _));
    host.__bindgen_anon_1.host.userData = 44 as _;
    let graph = make!("cuGraphCreate");
    let first = make!("cuGraphAddNode", graph, 0, 0, &raw const host);
    cu!("cuGraphNodeGetParams", first, &raw mut read_back);
    // SAFETY: it is a host node.
    let user_data = unsafe { read_back.__bindgen_anon_1.host.userData };
    assert_eq!(user_data as u64, 44);

    let mut arguments = [&raw const near];
    (launch.func, launch.kernelParams) = (
        script::kernel("scale", &[8], None) as _,
        arguments.as_mut_ptr().cast(),
    );
    let second = make!(
        "cuGraphAddKernelNode_v2",
        graph,
        &raw const first,
        1,
        &raw const launch
    );
    let executable = make!("cuGraphInstantiate_v2", graph);
    let mut arguments = [&raw const managed];
    (launch.gridDimX, launch.kernelParams) = (45, arguments.as_mut_ptr().cast());
    cu!(
        "cuGraphExecKernelNodeSetParams",
        executable,
        second,
        &raw const launch
    );
    cu!("cuGraphLaunch", executable, stream);
}

/// Their suffix makes the null stream the thread's own.
fn per_thread_entry_points(Objects { near, managed, .. }: Objects) {
    cu!("cuMemcpy_ptds", near, managed, 46);
    cu!("cuStreamSynchronize_ptsz", 0);
}

#[test]
fn scripted_calls_decode_alike_under_both_back_ends() {
    let guest = Guest::script(|| {
        let objects = Objects {
            stream: make!("cuStreamCreate", CU_STREAM_DEFAULT),
            near: make!("cuMemAlloc_v2", 4096),
            managed: make!("cuMemAllocManaged", 2048),
        };
        cu!("cuProfilerStart");
        for part in [
            peer_copies,
            batches_of_other_releases,
            managed_memory,
            shared_with_others,
            graphs_of_other_releases,
            per_thread_entry_points,
        ] {
            part(objects);
            cu!("cuCtxSynchronize");
        }
        cu!("cuSomethingNew");
        cu!("cuProfilerStop");
    });
    guest.run("record --no-report", "", 0);
    let decoded = guest.decoded();
    insta::assert_snapshot!("scripted", decoded);
    guest.run("check", "", 0);
    assert_eq!(guest.decoded(), decoded);
}
