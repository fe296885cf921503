//! The calls of CUDA 12.0 to 13.4 that order nothing and touch no memory.
//!
//! Each is listed by its whole name, so that a call from a later release is never taken for one.

use rustc_hash::FxHashMap;
use std::sync::LazyLock;

/// Not even listened to. Frameworks make these around every launch, or their failure is an answer,
/// or they return no status.
const UNHEARD: &str = "
    __cudaGetKernel __cudaGetProcAddress __cudaPopCallConfiguration __cudaPushCallConfiguration
    cuCtxGetApiVersion cuCtxGetCurrent cuCtxGetDevice cuCtxGetDevice_v2 cuCtxGetId
    cuDeviceGetAttribute cuDevicePrimaryCtxGetState cuFuncGetName cuFuncGetParamInfo cuGetErrorName
    cuGetErrorString cuGetExportTable cuGetProcAddress cuGetProcAddress_v2 cuKernelGetFunction
    cuKernelGetName cuKernelGetParamInfo cuLibraryGetKernel cuMemGetAddressRange_v2
    cuPointerGetAttribute cuPointerGetAttributes cuStreamGetCaptureInfo cuStreamGetCaptureInfo_v2
    cuStreamGetCaptureInfo_v3 cuStreamIsCapturing cuThreadExchangeStreamCaptureMode
    cudaCreateChannelDesc cudaFuncGetParamInfo cudaGetDevice cudaGetDriverEntryPoint
    cudaGetDriverEntryPointByVersion cudaGetErrorName cudaGetErrorString cudaGetExportTable
    cudaGetLastError cudaPeekAtLastError cudaPointerGetAttributes cudaStreamGetCaptureInfo
    cudaStreamGetCaptureInfo_v2 cudaStreamGetCaptureInfo_v3 cudaStreamIsCapturing
    cudaThreadExchangeStreamCaptureMode
";

/// Recorded only if they fail.
const QUERIES: &str = "
    cuArray3DGetDescriptor cuArray3DGetDescriptor_v2 cuArrayGetDescriptor cuArrayGetDescriptor_v2
    cuArrayGetMemoryRequirements cuArrayGetPlane cuArrayGetSparseProperties
    cuCheckpointProcessGetRestoreThreadId cuCheckpointProcessGetState cuCoredumpGetAttribute
    cuCoredumpGetAttributeGlobal cuCoredumpSetAttribute cuCoredumpSetAttributeGlobal
    cuCtxGetCacheConfig cuCtxGetDevResource cuCtxGetExecAffinity cuCtxGetFlags cuCtxGetLimit
    cuCtxGetSharedMemConfig cuCtxGetStreamPriorityRange cuCtxPopCurrent cuCtxPopCurrent_v2
    cuCtxPushCurrent cuCtxPushCurrent_v2 cuCtxSetCurrent cuDeviceGet cuDeviceGetByPCIBusId
    cuDeviceGetCliqueCount cuDeviceGetCliqueInfo cuDeviceGetCount cuDeviceGetDefaultMemPool
    cuDeviceGetDevResource cuDeviceGetExecAffinitySupport cuDeviceGetFabricClusterUuid
    cuDeviceGetGraphMemAttribute cuDeviceGetHostAtomicCapabilities cuDeviceGetLuid
    cuDeviceGetMemPool cuDeviceGetName cuDeviceGetNvSciSyncAttributes
    cuDeviceGetP2PAtomicCapabilities cuDeviceGetP2PAttribute cuDeviceGetPCIBusId
    cuDeviceGetProperties cuDeviceGetTexture1DLinearMaxWidth cuDeviceGetUuid cuDeviceGetUuid_v2
    cuDeviceTotalMem cuDeviceTotalMem_v2 cuDriverGetVersion cuExternalMemoryGetMappedMipmappedArray
    cuFuncGetAttribute cuFuncGetModule cuFuncGetParamCount cuFuncSetAttribute cuGLGetDevices
    cuGLGetDevices_v2 cuGraphBatchMemOpNodeGetParams cuGraphChildGraphNodeGetGraph
    cuGraphEventRecordNodeGetEvent cuGraphEventWaitNodeGetEvent cuGraphExecGetFlags cuGraphExecGetId
    cuGraphExternalSemaphoresSignalNodeGetParams cuGraphExternalSemaphoresWaitNodeGetParams
    cuGraphGetEdges cuGraphGetEdges_v2 cuGraphGetId cuGraphGetNodes cuGraphGetRootNodes
    cuGraphKernelNodeGetAttribute cuGraphKernelNodeGetParams cuGraphKernelNodeGetParams_v2
    cuGraphKernelNodeSetAttribute cuGraphMemAllocNodeGetParams cuGraphMemFreeNodeGetParams
    cuGraphMemcpyNodeGetParams cuGraphMemsetNodeGetParams cuGraphNodeGetContainingGraph
    cuGraphNodeGetDependencies cuGraphNodeGetDependencies_v2 cuGraphNodeGetDependentNodes
    cuGraphNodeGetDependentNodes_v2 cuGraphNodeGetEnabled cuGraphNodeGetLocalId
    cuGraphNodeGetToolsId cuGraphNodeGetType cuGreenCtxGetDevResource cuGreenCtxGetId
    cuKernelGetAttribute cuKernelGetLibrary cuKernelGetParamCount
    cuKernelSetAttribute cuLibraryGetKernelCount cuLibraryGetUnifiedFunction
    cuLogicalEndpointGetLimits cuMemGetAccess cuMemGetAllocationGranularity
    cuMemGetAllocationPropertiesFromHandle cuMemGetDefaultMemPool cuMemGetHandleForAddressRange
    cuMemGetInfo cuMemGetInfo_v2 cuMemGetLocationInfo cuMemGetMemPool cuMemHostGetDevicePointer
    cuMemHostGetDevicePointer_v2 cuMemHostGetFlags cuMemPoolGetAccess cuMemPoolGetAttribute
    cuMemPoolSetAttribute cuMemRangeGetAttribute cuMemRangeGetAttributes
    cuMipmappedArrayGetMemoryRequirements cuMipmappedArrayGetSparseProperties
    cuModuleGetFunctionCount cuModuleGetLoadingMode cuModuleGetSurfRef cuModuleGetTexRef
    cuMulticastGetGranularity cuOccupancyAvailableDynamicSMemPerBlock
    cuOccupancyMaxActiveBlocksPerMultiprocessor cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags
    cuOccupancyMaxActiveClusters cuOccupancyMaxPotentialBlockSize
    cuOccupancyMaxPotentialBlockSizeWithFlags cuOccupancyMaxPotentialClusterSize
    cuPointerSetAttribute cuStreamGetAttribute cuStreamGetCtx cuStreamGetCtx_v2
    cuStreamGetDevResource cuStreamGetDevice cuStreamGetFlags cuStreamGetGreenCtx cuStreamGetId
    cuStreamGetPriority cuStreamSetAttribute cuSurfObjectGetResourceDesc cuTensorMapEncodeIm2col
    cuTensorMapEncodeIm2colWide cuTensorMapEncodeTiled cuTensorMapReplaceAddress
    cuTexObjectGetResourceDesc cuTexObjectGetResourceViewDesc cuTexObjectGetTextureDesc
    cuVDPAUGetDevice cudaArrayGetInfo cudaArrayGetMemoryRequirements cudaArrayGetPlane
    cudaArrayGetSparseProperties cudaDeviceGetAttribute cudaDeviceGetByPCIBusId
    cudaDeviceGetCacheConfig cudaDeviceGetDefaultMemPool cudaDeviceGetDevResource
    cudaDeviceGetExecutionCtx cudaDeviceGetGraphMemAttribute cudaDeviceGetHostAtomicCapabilities
    cudaDeviceGetLimit cudaDeviceGetMemPool cudaDeviceGetNvSciSyncAttributes
    cudaDeviceGetP2PAtomicCapabilities cudaDeviceGetP2PAttribute cudaDeviceGetPCIBusId
    cudaDeviceGetSharedMemConfig cudaDeviceGetStreamPriorityRange
    cudaDeviceGetTexture1DLinearMaxWidth cudaDriverGetVersion cudaExecutionCtxGetDevResource
    cudaExecutionCtxGetDevice cudaExecutionCtxGetId cudaFuncGetAttributes cudaFuncGetName
    cudaFuncGetParamCount cudaFuncSetAttribute cudaGLGetDevices cudaGetChannelDesc
    cudaGetDeviceCount cudaGetDeviceFlags cudaGetDeviceProperties cudaGetDeviceProperties_v2
    cudaGetFuncBySymbol cudaGetKernel cudaGetMipmappedArrayLevel cudaGetSurfaceObjectResourceDesc
    cudaGetSymbolAddress cudaGetSymbolSize cudaGetTextureAlignmentOffset
    cudaGetTextureObjectResourceDesc cudaGetTextureObjectResourceViewDesc
    cudaGetTextureObjectTextureDesc cudaGetTextureObjectTextureDesc_v2
    cudaGraphChildGraphNodeGetGraph cudaGraphEventRecordNodeGetEvent cudaGraphEventWaitNodeGetEvent
    cudaGraphExecGetFlags cudaGraphExecGetId cudaGraphExternalSemaphoresSignalNodeGetParams
    cudaGraphExternalSemaphoresWaitNodeGetParams cudaGraphGetEdges cudaGraphGetEdges_v2
    cudaGraphGetId cudaGraphGetNodes cudaGraphGetRootNodes cudaGraphHostNodeGetParams
    cudaGraphKernelNodeGetAttribute cudaGraphKernelNodeGetParams cudaGraphKernelNodeSetAttribute
    cudaGraphMemAllocNodeGetParams cudaGraphMemFreeNodeGetParams cudaGraphMemcpyNodeGetParams
    cudaGraphMemsetNodeGetParams cudaGraphNodeGetContainingGraph cudaGraphNodeGetDependencies
    cudaGraphNodeGetDependencies_v2 cudaGraphNodeGetDependentNodes cudaGraphNodeGetDependentNodes_v2
    cudaGraphNodeGetEnabled cudaGraphNodeGetLocalId cudaGraphNodeGetParams cudaGraphNodeGetToolsId
    cudaGraphNodeGetType cudaHostGetDevicePointer cudaHostGetFlags
    cudaKernelSetAttributeForDevice cudaLibraryGetGlobal cudaLibraryGetKernel
    cudaLibraryGetKernelCount cudaLibraryGetManaged cudaLibraryGetUnifiedFunction
    cudaMemGetDefaultMemPool cudaMemGetInfo cudaMemGetLocationInfo cudaMemGetMemPool
    cudaMemPoolGetAccess cudaMemPoolGetAttribute cudaMemPoolSetAttribute cudaMemRangeGetAttribute
    cudaMemRangeGetAttributes cudaMipmappedArrayGetMemoryRequirements
    cudaMipmappedArrayGetSparseProperties cudaOccupancyAvailableDynamicSMemPerBlock
    cudaOccupancyMaxActiveBlocksPerMultiprocessor
    cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags cudaOccupancyMaxActiveClusters
    cudaOccupancyMaxPotentialClusterSize cudaRuntimeGetVersion cudaSetDevice cudaSetDeviceFlags
    cudaStreamGetAttribute cudaStreamGetDevResource cudaStreamGetDevice cudaStreamGetFlags
    cudaStreamGetId cudaStreamGetPriority cudaStreamSetAttribute cudaThreadGetCacheConfig
    cudaThreadGetLimit
";

/// Recorded, for their time. A change to a graph shows when the graph is instantiated.
const WITHOUT_EFFECT: &str = "
    cuCoredumpDeregisterCompleteCallback cuCoredumpDeregisterStartCallback
    cuCoredumpRegisterCompleteCallback cuCoredumpRegisterStartCallback cuCtxAttach cuCtxCreate
    cuCtxCreate_v2 cuCtxCreate_v3 cuCtxCreate_v4 cuCtxDisablePeerAccess cuCtxEnablePeerAccess
    cuCtxFromGreenCtx cuCtxResetPersistingL2Cache cuCtxSetCacheConfig cuCtxSetFlags cuCtxSetLimit
    cuCtxSetSharedMemConfig cuDestroyExternalMemory cuDestroyExternalSemaphore
    cuDevResourceGenerateDesc cuDevSmResourceSplit cuDevSmResourceSplitByCount cuDeviceCanAccessPeer
    cuDeviceComputeCapability cuDeviceGraphMemTrim cuDevicePrimaryCtxRetain
    cuDevicePrimaryCtxSetFlags cuDevicePrimaryCtxSetFlags_v2 cuDeviceRegisterAsyncNotification
    cuDeviceSetGraphMemAttribute cuDeviceSetMemPool cuDeviceUnregisterAsyncNotification
    cuFuncIsLoaded cuFuncSetBlockShape cuFuncSetCacheConfig cuFuncSetSharedMemConfig
    cuFuncSetSharedSize cuGraphAddDependencies cuGraphAddDependencies_v2
    cuGraphBatchMemOpNodeSetParams cuGraphConditionalHandleCreate cuGraphCreate cuGraphDebugDotPrint
    cuGraphEventRecordNodeSetEvent cuGraphEventWaitNodeSetEvent
    cuGraphExecExternalSemaphoresSignalNodeSetParams cuGraphExecExternalSemaphoresWaitNodeSetParams
    cuGraphExternalSemaphoresSignalNodeSetParams cuGraphExternalSemaphoresWaitNodeSetParams
    cuGraphKernelNodeCopyAttributes cuGraphKernelNodeSetParams cuGraphKernelNodeSetParams_v2
    cuGraphMemcpyNodeSetParams cuGraphMemsetNodeSetParams cuGraphNodeFindInClone
    cuGraphReleaseUserObject cuGraphRemoveDependencies cuGraphRemoveDependencies_v2
    cuGraphRetainUserObject cuGraphUpload cuImportExternalMemory cuImportExternalSemaphore cuInit
    cuKernelSetCacheConfig cuLibraryEnumerateKernels cuLinkAddData cuLinkAddData_v2 cuLinkAddFile
    cuLinkAddFile_v2 cuLinkComplete cuLinkCreate cuLinkCreate_v2 cuLinkDestroy cuLogsCurrent
    cuLogsDumpToFile cuLogsDumpToMemory cuLogsRegisterCallback cuLogsUnregisterCallback
    cuMemAddressFree cuMemAddressReserve cuMemAdvise cuMemAdvise_v2
    cuMemPoolCreate
    cuMemPoolExportToShareableHandle cuMemPoolImportFromShareableHandle
    cuMemPoolSetAccess cuMemPoolTrimTo cuMemRelease cuMemRetainAllocationHandle cuMemSetAccess
    cuMemSetMemPool cuModuleEnumerateFunctions cuMulticastAddDevice cuMulticastBindAddr
    cuMulticastBindAddr_v2 cuMulticastBindMem cuMulticastBindMem_v2 cuMulticastCreate
    cuMulticastUnbind cuStreamCopyAttributes cuStreamUpdateCaptureDependencies
    cuStreamUpdateCaptureDependencies_v2 cuUserObjectCreate cuUserObjectRelease cuUserObjectRetain
";

/// How much is recorded of a harmless call. Each has its list above.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Harmless {
    Unheard,
    Query,
    WithoutEffect,
}

fn all() -> impl Iterator<Item = (&'static str, Harmless)> {
    let lists = [
        (UNHEARD, Harmless::Unheard),
        (QUERIES, Harmless::Query),
        (WITHOUT_EFFECT, Harmless::WithoutEffect),
    ];
    lists
        .into_iter()
        .flat_map(|(list, kind)| list.split_ascii_whitespace().map(move |name| (name, kind)))
}

pub(super) fn kind_of(name: &str) -> Option<Harmless> {
    static KINDS: LazyLock<FxHashMap<&str, Harmless>> = LazyLock::new(|| all().collect());
    KINDS.get(name).copied()
}

#[test]
fn no_call_is_in_two_lists() {
    assert!(all().all(|(name, kind)| kind_of(name) == Some(kind)));
}
