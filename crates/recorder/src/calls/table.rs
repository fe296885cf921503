//! Which entry points are recorded, and how each is decoded.
//!
//! Entry points are told apart by name, which both back ends and all CUDA versions agree on.

use super::graphs::{executables, sites, updates};
use super::harmless::{self, Harmless};
use super::invocation::Decoder;
use super::{arrays, copies, host_functions, launches, memory, order, sharing, streams};
use crate::ffi::c_text;
use crate::{back_end, journal};
use std::ffi::c_char;
use std::sync::OnceLock;
use streamscope_format::{Action, Api};

/// A function of the runtime or the driver.
pub struct EntryPoint {
    pub(super) api: Api,
    pub(super) name: u32,
    /// The null stream is the per-thread one (rule S4).
    pub(super) is_per_thread: bool,
    /// It is recorded only if it fails.
    pub(super) is_query: bool,
    /// It may be kept outside the window, so it needs its stack there too.
    pub(super) may_define: bool,
    /// It makes or updates an executable graph from the graph that is its second parameter.
    pub(super) reads_graph: bool,
    pub(super) on_entry: Option<Decoder>,
    /// Its action, if any, replaces that of `on_entry`.
    pub(super) on_success: Option<Decoder>,
    /// For when it fails for lack of memory.
    pub(super) on_shortage: Option<Decoder>,
}

/// Callback ids stay below 900 up to CUDA 13.4.
const MAX_IDS: usize = 2048;

impl EntryPoint {
    /// None for a call that is not listened to.
    ///
    /// # Safety
    /// `name` is a C string, the same for every call with this `api` and `id`.
    #[inline]
    pub unsafe fn find(api: Api, id: u32, name: *const c_char) -> Option<&'static Self> {
        static KNOWN: [[OnceLock<Option<EntryPoint>>; MAX_IDS]; 2] =
            [const { [const { OnceLock::new() }; MAX_IDS] }; 2];
        // SAFETY: the caller's promise.
        let describe = || Self::describe(api, &unsafe { c_text(name) });
        KNOWN[api as usize]
            .get(id as usize)?
            .get_or_init(describe)
            .as_ref()
    }

    fn describe(api: Api, name: &str) -> Option<Self> {
        let base = without_stream_suffix(name);
        let harmless = harmless::kind_of(base);
        let (on_entry, on_success) = match decoders(base) {
            Some(decoders) => decoders,
            None if harmless == Some(Harmless::Unheard) => return None,
            // What a runtime call does shows in the driver calls that it makes.
            None if api == Api::Runtime || harmless.is_some() => (None, None),
            None => (Some((|_| Some(Action::Unmodelled)) as Decoder), None),
        };
        let may_define = [
            "Create", "lloc", "Free", "Register", "Map", "Unmap", "Graph", "Ipc", "port",
        ]
        .iter()
        .any(|part| name.contains(part));
        Some(Self {
            api,
            name: journal::intern(base),
            is_per_thread: base != name,
            is_query: harmless == Some(Harmless::Query),
            may_define,
            reads_graph: name.starts_with("cuGraphInstantiate")
                || name.starts_with("cuGraphExecUpdate"),
            on_entry,
            on_success,
            on_shortage: memory::on_shortage(base).filter(|_| api == Api::Driver),
        })
    }
}

fn without_stream_suffix(name: &str) -> &str {
    name.strip_suffix("_ptsz")
        .or(name.strip_suffix("_ptds"))
        .unwrap_or(name)
}

/// CUPTI's list of callbacks has the release after a runtime call's name, as in `cudaFree_v3020`.
fn harmless_kind(listed: &str) -> Option<Harmless> {
    let without_release = listed
        .rsplit_once("_v")
        .filter(|(_, number)| number.len() > 3 && number.parse::<u32>().is_ok());
    harmless::kind_of(without_stream_suffix(
        without_release.map_or(listed, |(name, _)| name),
    ))
}

pub fn is_heard(listed: &str) -> bool {
    harmless_kind(listed) != Some(Harmless::Unheard)
}

/// Whether a call is one of the frequent ones that leave nothing which a later window needs.
pub fn is_only_for_windows(listed: &str) -> bool {
    const FAMILIES: &str = "Launch GraphLaunch Memcpy Memset MemPrefetch EventRecord EventQuery \
        EventSynchronize EventElapsedTime StreamWait StreamWrite StreamBatchMemOp StreamQuery \
        StreamSynchronize CtxSynchronize DeviceSynchronize";
    let name = listed.strip_prefix("cuda").or(listed.strip_prefix("cu"));
    let is_of = |family| name.is_some_and(|name| name.starts_with(family));
    match harmless_kind(listed) {
        Some(Harmless::Unheard) => false,
        kind => kind == Some(Harmless::Query) || FAMILIES.split_whitespace().any(is_of),
    }
}

/// The decoders for a call's entry and for its successful return.
fn decoders(name: &str) -> Option<(Option<Decoder>, Option<Decoder>)> {
    let before = |decoder: Decoder| Some((Some(decoder), None));
    let after = |decoder: Decoder| Some((None, Some(decoder)));
    let both = |on_entry: Decoder, on_success: Decoder| Some((Some(on_entry), Some(on_success)));
    match name {
        "cuLaunchKernel" => before(launches::launch),
        "cuLaunchKernelEx" => before(launches::launch_with_attributes),
        "cuLaunchCooperativeKernel" => before(launches::launch_cooperative),
        "cuModuleUnload" | "cuLibraryUnload" => after(launches::unload),
        "cuModuleLoad"
        | "cuModuleLoadData"
        | "cuModuleLoadDataEx"
        | "cuModuleLoadFatBinary"
        | "cuModuleGetFunction"
        | "cuLibraryLoadData"
        | "cuLibraryLoadFromFile"
        | "cuLibraryGetModule"
        | "cuFuncLoad" => before(|_| Some(Action::LoadModule)),

        "cuMemcpy" | "cuMemcpyHtoD_v2" | "cuMemcpyDtoH_v2" | "cuMemcpyDtoD_v2" => {
            before(copies::linear::<false>)
        }
        "cuMemcpyAsync" => before(copies::linear::<true>),
        "cuMemcpyHtoDAsync_v2" => before(copies::directed::<true, false>),
        "cuMemcpyDtoHAsync_v2" => before(copies::directed::<false, true>),
        "cuMemcpyDtoDAsync_v2" => before(copies::directed::<true, true>),
        "cuMemcpyWithAttributesAsync" => before(copies::batch::one_linear),
        "cuMemcpyPeer" => before(copies::peer::<false>),
        "cuMemcpyPeerAsync" => before(copies::peer::<true>),
        "cuMemcpy2D_v2" | "cuMemcpy2DUnaligned_v2" => before(copies::planar::<false>),
        "cuMemcpy2DAsync_v2" => before(copies::planar::<true>),
        "cuMemcpy3D_v2" => before(copies::volume::<false>),
        "cuMemcpy3DAsync_v2" => before(copies::volume::<true>),
        "cuMemcpy3DPeer" => before(copies::volume_peer::<false>),
        "cuMemcpy3DPeerAsync" => before(copies::volume_peer::<true>),
        "cuMemcpyHtoA_v2" | "cuMemcpyDtoA_v2" => before(copies::to_array::<false>),
        "cuMemcpyHtoAAsync_v2" => before(copies::to_array::<true>),
        "cuMemcpyAtoH_v2" | "cuMemcpyAtoD_v2" => before(copies::from_array::<false>),
        "cuMemcpyAtoHAsync_v2" => before(copies::from_array::<true>),
        "cuMemcpyAtoA_v2" => before(copies::between_arrays),
        "cuMemcpyBatchAsync" => before(copies::batch::with_fail_index),
        "cuMemcpyBatchAsync_v2" => before(copies::batch::linear),
        "cuMemcpy3DBatchAsync" => before(copies::batch::volumes_with_fail_index),
        "cuMemcpy3DBatchAsync_v2" => before(copies::batch::volumes),
        "cuMemcpy3DWithAttributesAsync" => before(copies::batch::one_volume),

        "cuMemsetD8_v2" => before(memory::set::<1, false>),
        "cuMemsetD16_v2" => before(memory::set::<2, false>),
        "cuMemsetD32_v2" => before(memory::set::<4, false>),
        "cuMemsetD8Async" => before(memory::set::<1, true>),
        "cuMemsetD16Async" => before(memory::set::<2, true>),
        "cuMemsetD32Async" => before(memory::set::<4, true>),
        "cuMemsetD2D8_v2" => before(memory::set_planar::<1, false>),
        "cuMemsetD2D16_v2" => before(memory::set_planar::<2, false>),
        "cuMemsetD2D32_v2" => before(memory::set_planar::<4, false>),
        "cuMemsetD2D8Async" => before(memory::set_planar::<1, true>),
        "cuMemsetD2D16Async" => before(memory::set_planar::<2, true>),
        "cuMemsetD2D32Async" => before(memory::set_planar::<4, true>),

        "cuMemAlloc_v2" => after(memory::alloc_device),
        "cuMemAllocManaged" => after(memory::alloc_managed),
        "cuMemAllocHost_v2" | "cuMemHostAlloc" => both(memory::pad_pinned, memory::alloc_pinned),
        "cuMemAllocPitch_v2" => after(memory::alloc_pitched),
        "cuMemHostRegister" | "cuMemHostRegister_v2" => after(memory::register),
        "cuMemMap" => after(sharing::map),
        "cuMemUnmap" => before(memory::unmap),
        "cuIpcGetMemHandle" => after(sharing::export_memory),
        "cuIpcOpenMemHandle" | "cuIpcOpenMemHandle_v2" => after(sharing::open_memory),
        "cuIpcCloseMemHandle" => before(sharing::close_memory),
        "cuMemPoolExportPointer" => after(sharing::export_from_pool),
        "cuMemPoolImportPointer" => after(sharing::import_from_pool),
        "cuMemCreate" => after(sharing::create_pages),
        "cuMemExportToShareableHandle" => after(sharing::export_pages),
        "cuMemImportFromShareableHandle" => after(sharing::import_pages),
        "cuExternalMemoryGetMappedBuffer" => after(memory::map_external),
        "cuMemFree_v2" | "cuMemFreeHost" | "cuMemHostUnregister" => before(memory::free),
        "cuMemPoolDestroy" => after(memory::destroy_pool),
        "cuMemAllocAsync" => after(memory::alloc_async),
        "cuMemAllocFromPoolAsync" => after(memory::alloc_from_pool),
        "cuMemFreeAsync" => before(memory::free_async),
        "cuModuleGetGlobal_v2" | "cuLibraryGetGlobal" | "cuLibraryGetManaged" => {
            after(memory::variable)
        }
        "cuMemPrefetchAsync" => before(order::prefetch),
        "cuMemPrefetchAsync_v2" => before(order::prefetch_to_location),
        "cuMemPrefetchBatchAsync" => before(order::prefetch_batch),
        "cuMemDiscardBatchAsync" => before(memory::discard),
        "cuMemDiscardAndPrefetchBatchAsync" => before(memory::discard_and_prefetch),
        "cuStreamAttachMemAsync" => before(order::attach_memory),
        "cuMemBatchDecompressAsync" => before(order::decompress),

        "cuArrayCreate_v2" | "cuArray3DCreate_v2" => after(arrays::create),
        "cuMipmappedArrayCreate" => after(arrays::create_mipmapped),
        "cuMipmappedArrayGetLevel" => after(arrays::level),
        "cuArrayDestroy" | "cuMipmappedArrayDestroy" => before(arrays::destroy),
        "cuTexObjectCreate" => after(arrays::create_object::<false>),
        "cuSurfObjectCreate" => after(arrays::create_object::<true>),
        "cuTexObjectDestroy" => before(arrays::destroy_object::<false>),
        "cuSurfObjectDestroy" => before(arrays::destroy_object::<true>),

        "cuStreamCreate" | "cuStreamCreateWithPriority" => after(streams::create),
        "cuGreenCtxStreamCreate" => after(streams::create_green),
        "cuStreamDestroy" | "cuStreamDestroy_v2" => before(streams::destroy),
        "cuGreenCtxCreate" => after(streams::create_green_context),
        "cuCtxDestroy"
        | "cuCtxDestroy_v2"
        | "cuCtxDetach"
        | "cuGreenCtxDestroy"
        | "cuDevicePrimaryCtxReset"
        | "cuDevicePrimaryCtxReset_v2"
        | "cuDevicePrimaryCtxRelease"
        | "cuDevicePrimaryCtxRelease_v2" => before(|_| {
            back_end::get()?.before_context_ends();
            None
        }),

        "cuEventCreate" => after(order::create_event),
        "cuIpcOpenEventHandle" => after(sharing::import_event),
        "cuIpcGetEventHandle" => after(sharing::export_event),
        "cuEventDestroy" | "cuEventDestroy_v2" => before(order::destroy_event),
        "cuEventRecord" | "cuEventRecordWithFlags" => before(order::record_event),
        "cuStreamWaitEvent" => before(order::wait_event),
        "cuCtxRecordEvent" => before(order::context_event::<false, true>),
        "cuCtxWaitEvent" => before(order::context_event::<false, false>),
        "cuGreenCtxRecordEvent" => before(order::context_event::<true, true>),
        "cuGreenCtxWaitEvent" => before(order::context_event::<true, false>),
        "cuStreamSynchronize" => before(order::sync_stream::<false>),
        "cuStreamQuery" => after(order::sync_stream::<true>),
        "cuEventSynchronize" => before(order::sync_event::<false>),
        "cuEventQuery" => after(order::sync_event::<true>),
        "cuEventElapsedTime" | "cuEventElapsedTime_v2" => after(order::elapsed_time),
        "cuCtxSynchronize" => before(order::sync_current_context),
        "cuCtxSynchronize_v2" => before(order::sync_context),
        "cuStreamWaitValue32" | "cuStreamWaitValue32_v2" => before(order::value_32::<true>),
        "cuStreamWaitValue64" | "cuStreamWaitValue64_v2" => before(order::value_64::<true>),
        "cuStreamWriteValue32" | "cuStreamWriteValue32_v2" => before(order::value_32::<false>),
        "cuStreamWriteValue64" | "cuStreamWriteValue64_v2" => before(order::value_64::<false>),
        "cuStreamBatchMemOp" | "cuStreamBatchMemOp_v2" => before(order::value_batch),
        "cuSignalExternalSemaphoresAsync" | "cuWaitExternalSemaphoresAsync" => {
            before(order::semaphores)
        }

        "cuLaunchHostFunc" | "cuLaunchHostFunc_v2" => before(host_functions::launch),
        "cuStreamAddCallback" => before(host_functions::add_callback),
        "cudaStreamAddCallback" => before(host_functions::add_runtime_callback),
        "cuGraphHostNodeGetParams" => after(host_functions::reveal),
        "cuGraphNodeGetParams" => after(host_functions::reveal_any),
        "cuGraphHostNodeSetParams" => before(host_functions::set_node),
        "cuGraphNodeSetParams" | "cuGraphNodeSetParams_v2" => before(host_functions::set_any_node),
        "cuGraphAddHostNode" => both(host_functions::add_node, sites::node_added),
        "cuGraphAddNode" => both(host_functions::add_any_node, sites::any_node_added),
        "cuGraphAddNode_v2" | "cuGraphAddNode_v3" => both(
            host_functions::add_any_node_with_edges,
            sites::any_node_with_edges_added,
        ),

        "cuStreamBeginCapture"
        | "cuStreamBeginCapture_v2"
        | "cuStreamBeginCaptureToGraph"
        | "cuStreamBeginRecaptureToGraph" => both(sites::prepare_capture, sites::begin_capture),
        "cuStreamEndCapture" => after(sites::end_capture),
        "cuGraphAddChildGraphNode" => after(sites::child_added),
        "cuGraphAddKernelNode"
        | "cuGraphAddMemcpyNode"
        | "cuGraphAddMemsetNode"
        | "cuGraphAddEmptyNode"
        | "cuGraphAddEventRecordNode"
        | "cuGraphAddEventWaitNode"
        | "cuGraphAddExternalSemaphoresSignalNode"
        | "cuGraphAddExternalSemaphoresWaitNode"
        | "cuGraphAddMemAllocNode"
        | "cuGraphAddMemFreeNode"
        | "cuGraphAddBatchMemOpNode"
        | "cuGraphAddKernelNode_v2" => after(sites::node_added),
        "cuGraphClone" => after(sites::cloned),
        "cuGraphDestroy" => before(sites::destroy_graph),
        "cuGraphDestroyNode" => before(sites::destroy_node),
        "cuGraphInstantiate" | "cuGraphInstantiate_v2" => after(executables::instantiate),
        "cuGraphInstantiateWithFlags" => after(executables::instantiate_with_flags),
        "cuGraphInstantiateWithParams" => after(executables::instantiate_with_parameters),
        "cuGraphLaunch" => before(executables::launch),
        "cuGraphExecDestroy" => before(executables::destroy),
        "cuGraphExecUpdate" | "cuGraphExecUpdate_v2" => after(updates::whole_graph),
        "cuGraphNodeSetEnabled" => after(updates::enabled),
        "cuGraphExecKernelNodeSetParams" => after(updates::kernel_v1),
        "cuGraphExecKernelNodeSetParams_v2" => after(updates::kernel),
        "cuGraphExecMemcpyNodeSetParams" => after(updates::copy),
        "cuGraphExecMemsetNodeSetParams" => after(updates::memset),
        "cuGraphExecHostNodeSetParams" => both(host_functions::set_executable_node, updates::host),
        "cuGraphExecChildGraphNodeSetParams" => after(updates::child),
        "cuGraphExecBatchMemOpNodeSetParams" => after(updates::values),
        "cuGraphExecEventRecordNodeSetEvent" => after(updates::event::<true>),
        "cuGraphExecEventWaitNodeSetEvent" => after(updates::event::<false>),
        "cuGraphExecNodeSetParams" => both(host_functions::set_any_executable_node, updates::any),

        "cuProfilerStart" => before(order::switch_profiler::<true>),
        "cuProfilerStop" => before(order::switch_profiler::<false>),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_unmodelled(name: &str) -> bool {
        let is_decoded = decoders(without_stream_suffix(name)).is_some();
        EntryPoint::describe(Api::Driver, name)
            .is_some_and(|entry| entry.on_entry.is_some() && !is_decoded)
    }

    #[test]
    fn a_name_is_known_in_each_of_its_spellings() {
        for name in [
            "cudaGetLastError_v3020",
            "cudaStreamGetCaptureInfo_v2_ptsz_v11030",
            "cuCtxGetDevice_v2",
        ] {
            assert!(!is_heard(name), "{name}");
        }
        assert!(is_heard("cudaSetDevice_v3020") && is_heard("cuCtxGetDevice_v3"));
    }

    #[test]
    fn an_unknown_entry_point_is_unmodelled() {
        for name in [
            "cuLaunchGrid",
            "cuMemcpyAsync_v9",
            "cuGraphicsMapResources",
            "cuMemsetD8",
            "cuSomethingNew",
            "cuGraphSomethingNew",
            "cuGraphAddSomethingNewNode",
            "cuMemGetSomethingNew",
            "cuStreamSetAttribute_v9",
            "cuGraphicsResourceGetMappedPointer_v2",
        ] {
            assert!(is_unmodelled(name), "{name}");
        }
        for name in [
            "cuMemcpyDtoH_v2_ptds",
            "cuLaunchKernel_ptsz",
            "cuGraphCreate",
            "cuMemSetAccess",
        ] {
            assert!(!is_unmodelled(name), "{name}");
        }
    }

    #[test]
    fn the_suffix_chooses_the_default_stream() {
        let is_per_thread = |name| {
            EntryPoint::describe(Api::Driver, name)
                .unwrap()
                .is_per_thread
        };
        assert_eq!(
            ["cuMemcpy", "cuMemcpy_ptds", "cuMemcpyAsync_ptsz"].map(is_per_thread),
            [false, true, true]
        );
    }
}
