#!/usr/bin/env bash
# Regenerates the declarations of cupti-sys and sanitizer-sys from NVIDIA's wheels.
# Needs pip, libclang and `cargo install bindgen-cli --version ^0.73`.
# NVIDIA's headers may not be redistributed, so only what we use is generated, without comments.
set -euo pipefail
crates=$(dirname "$(dirname "$(readlink -f "$0")")")
wheels=${WHEELS:-$(mktemp -d)}
[ -d "$wheels/nvidia" ] || pip install --quiet --target "$wheels" \
  nvidia-cuda-{cupti,runtime,crt,sanitizer-api}==13.4.92
cuda=$wheels/nvidia/cu13

# generate HEADER OUTPUT TABLE FUNCTIONS ITEMS [bindgen flags]
generate() {
  bindgen "$1" --output "$crates/$2" --dynamic-loading "$3" \
    --allowlist-function "$(tr -s ' \n' '||' <<<"$4" | sed 's/^|//; s/|$//')" \
    --allowlist-type "$(tr -s ' \n' '||' <<<"$5" | sed 's/^|//; s/|$//')" "${@:6}" \
    --no-doc-comments --no-layout-tests --no-prepend-enum-name --no-derive-debug --default-non-copy-union-style manually_drop \
    --rust-edition 2024 --rust-target 1.85 --wrap-unsafe-ops --use-core \
    -- "-I$cuda/include" "-I$cuda/compute-sanitizer/include"
}

generate "$cuda/include/cupti.h" cupti-sys/src/generated/driver.rs Driver '
  cuInit cuDriverGetVersion cuDeviceGet cuDeviceGetCount cuDeviceGetName cuDeviceTotalMem_v2
  cuCtxGetCurrent cuCtxGetDevice cuCtxGetFlags cuCtxPushCurrent_v2 cuCtxPopCurrent_v2 cuCtxFromGreenCtx
  cuDeviceGetUuid_v2 cuDevicePrimaryCtxRetain cuDevicePrimaryCtxRelease_v2 cuStreamWaitValue32_v2
  cuStreamGetCtx cuStreamGetFlags cuStreamGetPriority cuStreamGetId cuStreamGetCaptureInfo_v3
  cuThreadExchangeStreamCaptureMode cuPointerGetAttributes cuArray3DGetDescriptor_v2
  cuFuncGetName cuFuncGetParamInfo cuKernelGetName cuKernelGetParamInfo
  cuModuleLoadData cuModuleGetFunction cuModuleGetGlobal_v2 cuLaunchKernel
  cuMemAlloc_v2 cuMemHostAlloc cuMemsetD8Async cuStreamCreate cuStreamSynchronize cuStreamDestroy_v2
  cuGraphGetNodes cuGraphGetEdges_v2 cuGraphNodeGetType cuGraphNodeFindInClone cuGraphChildGraphNodeGetGraph
  cuGraphKernelNodeGetParams_v2 cuGraph(Memcpy|Memset|Host|MemAlloc|MemFree|BatchMemOp)NodeGetParams
  cuGraphEvent(Record|Wait)NodeGetEvent' '
  CUlibrary CUstream_flags CUctx_flags CUevent_flags CUgraphInstantiate_flags CUstreamWaitValue_flags CUmemorytype
  cuLaunch(Kernel|KernelEx|CooperativeKernel|HostFunc)_params cuStreamAddCallback_params
  cuMemcpy(|Async|Peer|PeerAsync|3DPeer|3DPeerAsync|BatchAsync|3DBatchAsync|WithAttributesAsync|3DWithAttributesAsync)_params
  cuMemcpy(2D|2DAsync|3D|3DAsync|BatchAsync|3DBatchAsync|HtoA|HtoAAsync|AtoH|AtoHAsync|AtoA)_v2_params
  cuMemset(D32|D2D32)(_v2|Async)_params
  cuEvent(Create|Record|Query|ElapsedTime)_params cuIpc(Get|Open)EventHandle_params
  cuStream(Create|Query|WaitEvent)_params cuStream(Wait|Write)Value(32|64)_params cuStreamBatchMemOp_params
  cuCtx(Synchronize_v2|RecordEvent|Destroy_v2)_params cuGreenCtx(StreamCreate|RecordEvent)_params
  cuGraphDestroy(|Node)_params cuMem(Alloc_v2|AllocPitch_v2|Free_v2|HostRegister_v2|Map|AllocAsync|AllocFromPoolAsync|FreeAsync)_params
  cuMemPrefetchAsync(|_v2)_params cuMem(Prefetch|Discard|DiscardAndPrefetch)BatchAsync_params
  cuMemBatchDecompressAsync_params cuWaitExternalSemaphoresAsync_params cuModuleGetGlobal_v2_params
  cuGraph(AddHostNode|AddNode|AddNode_v2|AddChildGraphNode|Clone|HostNodeSetParams|NodeSetParams|NodeSetEnabled)_params
  cuGraph(InstantiateWithFlags|InstantiateWithParams|Launch|ExecDestroy|ExecUpdate_v2|ExecNodeSetParams)_params
  cuGraphExec(Kernel|Memcpy|Memset|Host|ChildGraph|BatchMemOp)NodeSetParams_params
  cuGraphExecKernelNodeSetParams_v2_params cuGraphExecEventRecordNodeSetEvent_params
  cuMipmappedArray(Create|GetLevel)_params cuSurfObjectCreate_params cuExternalMemoryGetMappedBuffer_params' \
  --allowlist-var CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER

cuda_types=(--blocklist-type 'CU[a-oq-z].*')

generate "$cuda/include/cupti.h" cupti-sys/src/generated/cupti.rs Cupti '
  cuptiGetVersion cuptiGetResultString cuptiSubscribe cuptiEnableDomain cuptiEnableCallback cuptiGetCallbackName
  cuptiGetGraphNodeId cuptiActivityRegisterCallbacks cuptiActivityRegisterTimestampCallback
  cuptiActivitySetAttribute cuptiActivityEnable cuptiActivityFlushAll cuptiActivityGetNextRecord cuptiActivityGetNumDroppedRecords' '
  CUpti_CallbackData CUpti_ResourceData CUpti_GraphData CUpti_CallbackIdResource CUpti_ActivityFlag
  CUpti_ActivityKernel9 CUpti_ActivityMemcpy5 CUpti_ActivityMemset4 CUpti_ActivityMemcpyPtoP4' "${cuda_types[@]}" --raw-line 'use super::driver::*;'

generate "$cuda/compute-sanitizer/include/sanitizer.h" sanitizer-sys/src/generated.rs Sanitizer '
  sanitizerGetResultString sanitizerSubscribe sanitizerEnableDomain sanitizerEnableCallback sanitizerAddPatches
  sanitizerPatchInstructions sanitizerPatchModule sanitizerSetLaunchCallbackData' '
  Sanitizer_CallbackData Sanitizer_CallbackId(Resource|Launch|Graphs) Sanitizer_Resource(Module|Context)Data
  Sanitizer_GraphNodeLaunchData' "${cuda_types[@]}" --raw-line 'use cupti_sys::*;'

"$crates/report/error_names.sh" "$cuda/include"
