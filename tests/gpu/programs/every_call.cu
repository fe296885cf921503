// Makes every kind of call that one GPU allows, correctly. Its captures are what CI replays.
// Sizes differ from call to call, so that a parameter read from the wrong place shows.
#include <cuda.h>
#include <dlfcn.h>

#include "common.h"

#define TEXT(name) #name
#define CU(function, ...) note(#function, ((decltype(&function))dlsym(driver, TEXT(function)))(__VA_ARGS__))
#define RT(function, ...) note(#function, function(__VA_ARGS__))

constexpr size_t kBytes = 1 << 16;
void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
int failures, host_runs[8];
CUcontext context;
CUstream stream, other;
CUevent event, second_event;
CUdeviceptr a, b;
char *pinned, pageable[kBytes];
CUfunction fill_function;

// It goes on after a failure, so that one run shows them all.
bool note(const char* call, int status) {
  if (status) fprintf(stderr, "%s returned %d\n", call, status), failures++;
  return !status;
}

struct Pair { int count; const int* from; int* to; };
__device__ int variable[4];
extern "C" __global__ void fill(int* out, int value) { out[threadIdx.x] = value; }
extern "C" __global__ void copy_pair(Pair pair) { pair.to[threadIdx.x] = pair.from[threadIdx.x]; }
extern "C" __global__ void sample(cudaTextureObject_t texture, int* out) { *out = tex1Dfetch<int>(texture, 0); }
extern "C" __global__ void paint(cudaSurfaceObject_t surface) { surf2Dwrite(1, surface, 0, 0); }
const char kPtx[] = R"(.version 7.0
.target sm_75
.address_size 64
.visible .global .b32 counter[3];
.visible .entry nothing(.param .u64 pointer) { ret; })";

void count_run(void* runs) { ++*(int*)runs; }
void count_callback(cudaStream_t, cudaError_t, void* runs) { count_run(runs); }
void finish() { RT(cudaDeviceSynchronize); }

void start() {
  RT(cudaSetDevice, 0);
  RT(cudaMalloc, (void**)&a, kBytes);
  RT(cudaMallocHost, (void**)&pinned, kBytes);
  CU(cuMemAlloc, &b, 2 * kBytes);
  CU(cuCtxGetCurrent, &context);
  CU(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  CU(cuStreamCreateWithPriority, &other, CU_STREAM_DEFAULT, -1);
  CU(cuEventCreate, &event, 0);
  CU(cuEventCreate, &second_event, 0);
  RT(cudaGetFuncBySymbol, &fill_function, (void*)fill);
}

void failing_calls() {
  failures += cudaSetDevice(99) == cudaSuccess;
  failures += cudaFuncSetAttribute(fill, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 30) == cudaSuccess;
  fill<<<1, 4096, 0, stream>>>((int*)a, 0);
  failures += cudaGetLastError() == cudaSuccess;
}

void kernels() {
  int value = 3;
  void* arguments[] = {&a, &value};
  fill<<<dim3(1, 2, 3), dim3(4, 5, 6), 16, stream>>>((int*)a, 1);
  copy_pair<<<1, 8, 0, stream>>>({8, (int*)a, (int*)b});
  struct { CUdeviceptr out; int value; } packed = {a + 64, 2};
  size_t packed_bytes = 12;
  void* extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &packed_bytes, CU_LAUNCH_PARAM_END};
  CU(cuLaunchKernel, fill_function, 2, 1, 1, 9, 1, 1, 0, stream, nullptr, extra);
  CU(cuLaunchCooperativeKernel, fill_function, 3, 1, 1, 10, 1, 1, 0, stream, arguments);
  CUlaunchAttribute attributes[3] = {{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION},
                                     {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT},
                                     {CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT}};
  CUevent early;
  CU(cuEventCreate, &early, CU_EVENT_DISABLE_TIMING);
  attributes[0].value.programmaticStreamSerializationAllowed = 1;
  attributes[1].value.programmaticEvent.event = attributes[2].value.launchCompletionEvent.event = early;
  for (unsigned index = 0; index < 3; index++) {
    const CUlaunchConfig config = {4 + index, 1, 1, 11, 1, 1, 0, stream, &attributes[index], 1};
    CU(cuLaunchKernelEx, &config, fill_function, arguments, nullptr);
  }
  finish();
  fill<<<7, 1>>>((int*)a, 4);
  fill<<<8, 1, 0, cudaStreamPerThread>>>((int*)b, 5);
  finish();
  CU(cuEventDestroy, early);
}

void modules() {
  CUmodule module;
  CUlibrary library;
  CUfunction function;
  CUdeviceptr address;
  size_t bytes;
  void* arguments[] = {&b};
  CU(cuModuleLoadData, &module, kPtx);
  CU(cuModuleGetFunction, &function, module, "nothing");
  CU(cuModuleGetGlobal, &address, &bytes, module, "counter");
  CU(cuLaunchKernel, function, 1, 1, 1, 1, 1, 1, 0, stream, arguments, nullptr);
  finish();
  CU(cuModuleUnload, module);
  CU(cuLibraryLoadData, &library, kPtx, nullptr, nullptr, 0, nullptr, nullptr, 0);
  CU(cuLibraryGetModule, &module, library);
  CU(cuLibraryGetGlobal, &address, &bytes, library, "counter");
  CU(cuLibraryUnload, library);
  RT(cudaMemcpyToSymbol, variable, pinned, 8, 4);
}

CUDA_MEMCPY3D box(size_t depth) {
  CUDA_MEMCPY3D copy = {};
  copy.srcMemoryType = CU_MEMORYTYPE_HOST, copy.srcHost = pinned, copy.srcPitch = 64, copy.srcHeight = 8;
  copy.dstMemoryType = CU_MEMORYTYPE_DEVICE, copy.dstDevice = a, copy.dstPitch = 128, copy.dstHeight = 3;
  copy.srcXInBytes = 4, copy.srcY = 1, copy.dstZ = 1;
  copy.WidthInBytes = 24, copy.Height = 3, copy.Depth = depth;
  return copy;
}

void copies() {
  CU(cuMemcpyHtoD, a, pageable, 10);
  CU(cuMemcpyDtoH, pinned, a, 11);
  CU(cuMemcpyDtoD, b, a, 12);
  CU(cuMemcpy, (CUdeviceptr)pageable, b, 13);
  CUDA_MEMCPY2D plane = {};
  plane.srcMemoryType = plane.dstMemoryType = CU_MEMORYTYPE_DEVICE;
  plane.srcDevice = a, plane.srcPitch = 512, plane.srcY = 1, plane.dstDevice = b, plane.dstPitch = 1024, plane.dstXInBytes = 8;
  plane.WidthInBytes = 20, plane.Height = 2;
  const CUDA_MEMCPY3D two = box(2), three = box(3);
  CU(cuMemcpy2D, &plane);
  CU(cuMemcpy2DUnaligned, &plane);
  CU(cuMemcpy3D, &two);
  finish();
  CU(cuMemcpyHtoDAsync, a, pinned, 14, stream);
  CU(cuMemcpyDtoDAsync, b, a, 15, stream);
  CU(cuMemcpyDtoHAsync, pinned + 4096, b, 16, stream);
  CU(cuMemcpyAsync, b + 32, a, 17, stream);
  CU(cuMemcpy2DAsync, &plane, stream);
  CU(cuMemcpy3DAsync, &three, stream);
  RT(cudaMemcpyAsync, pageable, (void*)a, 18, cudaMemcpyDeviceToHost, stream);
  RT(cudaMemcpyAsync, pinned + 8192, pageable, 19, cudaMemcpyHostToHost, stream);
  finish();
  CUdeviceptr targets[] = {a, a + 256, a + 512}, sources[] = {b, (CUdeviceptr)pageable, (CUdeviceptr)pageable + 64};
  size_t sizes[] = {21, 22, 23}, firsts[] = {0, 2};
  CUmemcpyAttributes orders[2] = {{CU_MEMCPY_SRC_ACCESS_ORDER_STREAM}, {CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL}};
  CU(cuMemcpyBatchAsync, targets, sources, sizes, 3, orders, firsts, 2, stream);
  finish();
  const int yes = 1;
  CU(cuPointerSetAttribute, &yes, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, b);
  CU(cuMemcpyDtoD, b, a, 24);
  finish();
}

void arrays_and_textures() {
  CUarray line, second_line, image, shorts;
  CUDA_ARRAY3D_DESCRIPTOR shapes[] = {{256, 0, 0, CU_AD_FORMAT_UNSIGNED_INT8, 1},
                                      {16, 8, 0, CU_AD_FORMAT_SIGNED_INT32, 1, CUDA_ARRAY3D_SURFACE_LDST},
                                      {16, 8, 0, CU_AD_FORMAT_UNORM_INT16X2, 2}};
  CU(cuArray3DCreate, &line, &shapes[0]);
  CU(cuArray3DCreate, &second_line, &shapes[0]);
  CU(cuArray3DCreate, &image, &shapes[1]);
  CU(cuArray3DCreate, &shorts, &shapes[2]);
  CU(cuMemcpyHtoA, line, 4, pageable, 32);
  CU(cuMemcpyDtoA, line, 64, a, 36);
  CU(cuMemcpyAtoA, second_line, 8, line, 0, 40);
  CU(cuMemcpyAtoD, b, line, 12, 44);
  CU(cuMemcpyAtoH, pageable, line, 16, 48);
  finish();
  CU(cuMemcpyHtoAAsync, line, 20, pinned, 52, stream);
  CU(cuMemcpyAtoHAsync, pinned + 4096, line, 24, 56, stream);
  RT(cudaMemcpy2DToArrayAsync, (cudaArray_t)image, 4, 1, (void*)a, 128, 16, 2, cudaMemcpyDeviceToDevice, stream);
  CUDA_MEMCPY3D_BATCH_OP volumes[2] = {};
  for (auto& volume : volumes) {
    volume.src.type = CU_MEMCPY_OPERAND_TYPE_POINTER, volume.src.op.ptr.ptr = a, volume.src.op.ptr.rowLength = 32;
    volume.extent = {5, 2, 1}, volume.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM;
  }
  volumes[0].dst.type = CU_MEMCPY_OPERAND_TYPE_POINTER, volumes[0].dst.op.ptr.ptr = b;
  volumes[1].dst.type = CU_MEMCPY_OPERAND_TYPE_ARRAY, volumes[1].dst.op.array.array = shorts;
  CU(cuMemcpy3DBatchAsync, 2, volumes, 0, stream);

  cudaResourceDesc linear = {cudaResourceTypeLinear}, opaque = {cudaResourceTypeArray};
  linear.res.linear = {(void*)a, cudaCreateChannelDesc<int>(), 1024};
  opaque.res.array.array = (cudaArray_t)image;
  const cudaTextureDesc sampling = {};
  cudaTextureObject_t texture;
  cudaSurfaceObject_t surface;
  RT(cudaCreateTextureObject, &texture, &linear, &sampling, nullptr);
  RT(cudaCreateSurfaceObject, &surface, &opaque);
  sample<<<1, 1, 0, stream>>>(texture, (int*)b);
  paint<<<1, 1, 0, stream>>>(surface);
  finish();
  RT(cudaDestroyTextureObject, texture);
  RT(cudaDestroySurfaceObject, surface);
  for (CUarray array : {line, second_line, image, shorts}) CU(cuArrayDestroy, array);
  cudaMipmappedArray_t levels;
  cudaArray_t level;
  RT(cudaMallocMipmappedArray, &levels, &linear.res.linear.desc, {16, 16, 0}, 2);
  RT(cudaGetMipmappedArrayLevel, &level, levels, 1);
  RT(cudaMemcpy2DToArray, level, 0, 0, pinned, 32, 32, 8, cudaMemcpyHostToDevice);
  RT(cudaFreeMipmappedArray, levels);
}

void memsets() {
  CU(cuMemsetD8, a, 1, 3);
  CU(cuMemsetD16, a, 1, 5);
  CU(cuMemsetD32, a, 1, 7);
  CU(cuMemsetD2D8, a, 64, 1, 3, 2);
  CU(cuMemsetD2D16, a, 128, 1, 5, 3);
  CU(cuMemsetD2D32, a, 256, 1, 7, 4);
  CU(cuMemsetD8, (CUdeviceptr)pinned, 0, 9);
  finish();
  CU(cuMemsetD8Async, a, 1, 11, stream);
  CU(cuMemsetD16Async, a, 1, 13, stream);
  CU(cuMemsetD32Async, a, 1, 15, stream);
  CU(cuMemsetD2D8Async, a, 64, 1, 11, 5, stream);
  CU(cuMemsetD2D16Async, a, 128, 1, 13, 6, stream);
  CU(cuMemsetD2D32Async, a, 256, 1, 15, 7, stream);
  finish();
}

void allocations() {
  CUdeviceptr address, alias;
  size_t pitch, granule;
  void* host;
  CU(cuMemAllocPitch, &address, &pitch, 100, 3, 4);
  CU(cuMemFree, address);
  CU(cuMemAllocHost, &host, 100);
  CU(cuMemFreeHost, host);
  CU(cuMemHostAlloc, &host, 200, CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED);
  CU(cuMemHostGetDevicePointer, &alias, host, 0);
  CU(cuMemsetD8, alias, 0, 8);
  CU(cuMemFreeHost, host);
  host = aligned_alloc(4096, 1 << 20);
  CU(cuMemHostRegister, host, 8192, CU_MEMHOSTREGISTER_DEVICEMAP);
  CU(cuMemHostGetDevicePointer, &alias, host, 0);
  CU(cuMemHostUnregister, host);
  CU(cuMemAllocAsync, &address, 300, stream);
  CU(cuMemFreeAsync, address, stream);
  for (const CUmemLocationType place : {CU_MEM_LOCATION_TYPE_DEVICE, CU_MEM_LOCATION_TYPE_HOST_NUMA}) {
    CUmemPoolProps properties = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {place, 0}};
    CUmemoryPool pool;
    if (CU(cuMemPoolCreate, &pool, &properties)) {
      CU(cuMemAllocFromPoolAsync, &address, 400, pool, stream);
      CU(cuMemFreeAsync, address, stream);
      finish();
      CU(cuMemPoolDestroy, pool);
    }
    const CUmemAllocationProp kind = {CU_MEM_ALLOCATION_TYPE_PINNED, CU_MEM_HANDLE_TYPE_NONE, {place, 0}};
    const CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle pages;
    CU(cuMemGetAllocationGranularity, &granule, &kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    if (!CU(cuMemCreate, &pages, granule, &kind, 0)) continue;
    CU(cuMemAddressReserve, &address, granule, 0, 0, 0);
    CU(cuMemMap, address, granule, 0, pages, 0);
    CU(cuMemSetAccess, address, granule, &access, 1);
    CU(cuMemcpyDtoDAsync, address, a, 25, stream);
    finish();
    CU(cuMemUnmap, address, granule);
    CU(cuMemRelease, pages);
    CU(cuMemAddressFree, address, granule);
  }
}

CUstreamBatchMemOpParams* write_then_wait(unsigned value) {
  static CUstreamBatchMemOpParams operations[2];
  operations[0].writeValue = {CU_STREAM_MEM_OP_WRITE_VALUE_32, b + 1024, {value}};
  operations[1].waitValue = {CU_STREAM_MEM_OP_WAIT_VALUE_32, b + 1024, {value}, CU_STREAM_WAIT_VALUE_EQ};
  return operations;
}

void ordering() {
  float ms;
  CU(cuEventRecord, event, stream);
  CU(cuStreamWaitEvent, other, event, 0);
  CU(cuEventRecordWithFlags, second_event, other, 0);
  CU(cuEventSynchronize, second_event);
  CU(cuEventQuery, event);
  CU(cuEventElapsedTime, &ms, event, second_event);
  CU(cuStreamWriteValue32, stream, b + 1024, 6, 0);
  CU(cuStreamWaitValue32, stream, b + 1024, 2, CU_STREAM_WAIT_VALUE_AND);
  CU(cuStreamWriteValue64, stream, b + 1032, 1ull << 33, 0);
  CU(cuStreamWaitValue64, stream, b + 1032, 1ull << 32, CU_STREAM_WAIT_VALUE_GEQ);
  CU(cuStreamBatchMemOp, stream, 2, write_then_wait(7), 0);
  CU(cuLaunchHostFunc, stream, count_run, &host_runs[0]);
  RT(cudaStreamAddCallback, stream, count_callback, &host_runs[1], 0);
  CU(cuStreamSynchronize, stream);
  CU(cuStreamQuery, stream);
  CU(cuCtxRecordEvent, context, event);
  CU(cuCtxWaitEvent, context, event);
  CU(cuCtxSynchronize);
  CU(cuCtxSynchronize_v2, context);
  CUevent shared;
  CUipcEventHandle handle;
  CU(cuEventCreate, &shared, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING);
  CU(cuIpcGetEventHandle, &handle, shared);
  CU(cuEventDestroy, shared);
}

void run(CUgraphExec executable) {
  CU(cuGraphLaunch, executable, stream);
  finish();
}

CUgraph captured(size_t bytes) {
  CUgraph graph;
  CUdeviceptr scratch;
  RT(cudaStreamBeginCapture, stream, cudaStreamCaptureModeRelaxed);
  fill<<<1, 12, 0, stream>>>((int*)a, 1);
  CU(cuEventRecord, event, stream);
  CU(cuStreamWaitEvent, other, event, 0);
  CU(cuMemcpyDtoHAsync, pinned, a, bytes, other);
  fill<<<1, 13, 0, stream>>>((int*)b, 2);
  CU(cuEventRecord, second_event, other);
  CU(cuStreamWaitEvent, stream, second_event, 0);
  if (bytes > 32) {
    CU(cuLaunchHostFunc, stream, count_run, &host_runs[2]);
    CU(cuMemAllocAsync, &scratch, 500, stream);
    CU(cuMemFreeAsync, scratch, stream);
  }
  RT(cudaStreamEndCapture, stream, &graph);
  return graph;
}

void captured_graphs() {
  CUgraphExec executable;
  CUgraphExecUpdateResultInfo outcome = {};
  CUgraph first = captured(26), second = captured(27), clone;
  CU(cuGraphClone, &clone, first);
  CU(cuGraphDestroy, first);
  RT(cudaGraphInstantiate, &executable, clone);
  run(executable);
  CU(cuGraphExecUpdate, executable, second, &outcome);
  run(executable);
  CU(cuGraphExecDestroy, executable);
  CUDA_GRAPH_INSTANTIATE_PARAMS auto_free = {CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH};
  CU(cuGraphInstantiateWithParams, &executable, captured(33), &auto_free);
  run(executable);
}

CUgraph one_memset(size_t width) {
  CUgraph graph;
  CUgraphNode node;
  const CUDA_MEMSET_NODE_PARAMS memset = {b, 0, 0, 1, width, 1};
  CU(cuGraphCreate, &graph, 0);
  CU(cuGraphAddMemsetNode, &node, graph, nullptr, 0, &memset, context);
  return graph;
}

// One node of each kind in a chain, and then a change to each.
void built_graph() {
  CUgraph graph;
  CUgraphExec executable;
  CUgraphNode kernel, copy, memset, host, child, values, record, wait, any, empty;
  int value = 6;
  void *on_a[] = {&a, &value}, *on_b[] = {&b, &value};
  CUDA_KERNEL_NODE_PARAMS launch = {fill_function, 1, 1, 1, 14, 1, 1, 0, on_a};
  // Only a copy of one row can be changed later.
  CUDA_MEMCPY3D volume = box(1);
  volume.Height = 1, volume.srcY = volume.dstZ = 0;
  CUDA_MEMSET_NODE_PARAMS rows = {a, 64, 0, 2, 9, 2};
  CUDA_HOST_NODE_PARAMS function = {count_run, &host_runs[3]};
  CUDA_BATCH_MEM_OP_NODE_PARAMS batch = {context, 2, write_then_wait(8)};
  CUgraphNodeParams any_host = {CU_GRAPH_NODE_TYPE_HOST};
  any_host.host.fn = count_run, any_host.host.userData = &host_runs[4];
  CU(cuGraphCreate, &graph, 0);
  CU(cuGraphAddKernelNode, &kernel, graph, nullptr, 0, &launch);
  CU(cuGraphAddMemcpyNode, &copy, graph, &kernel, 1, &volume, context);
  CU(cuGraphAddMemsetNode, &memset, graph, &copy, 1, &rows, context);
  CU(cuGraphAddHostNode, &host, graph, &memset, 1, &function);
  CU(cuGraphAddChildGraphNode, &child, graph, &host, 1, one_memset(28));
  CU(cuGraphAddBatchMemOpNode, &values, graph, &child, 1, &batch);
  CU(cuGraphAddEventWaitNode, &wait, graph, &values, 1, event);
  CU(cuGraphAddEventRecordNode, &record, graph, &wait, 1, second_event);
  CU(cuGraphAddNode, &any, graph, &record, nullptr, 1, &any_host);
  CU(cuGraphAddEmptyNode, &empty, graph, &any, 1);
  CU(cuGraphDestroyNode, empty);
  CU(cuGraphHostNodeGetParams, host, &function);
  failures += function.fn != count_run || function.userData != &host_runs[3];
  CU(cuGraphHostNodeSetParams, host, &function);
  CU(cuGraphNodeSetParams, any, &any_host);
  CU(cuEventRecord, event, stream);
  CU(cuGraphInstantiate, &executable, graph, 0);
  run(executable);

  launch.kernelParams = on_b, volume.srcHost = pinned + 128, rows.dst = b, batch.paramArray = write_then_wait(9);
  function.userData = &host_runs[5], any_host.host.userData = &host_runs[6];
  CU(cuGraphExecKernelNodeSetParams, executable, kernel, &launch);
  CU(cuGraphExecMemcpyNodeSetParams, executable, copy, &volume, context);
  CU(cuGraphExecMemsetNodeSetParams, executable, memset, &rows, context);
  CU(cuGraphExecHostNodeSetParams, executable, host, &function);
  CU(cuGraphExecChildGraphNodeSetParams, executable, child, one_memset(29));
  CU(cuGraphExecBatchMemOpNodeSetParams, executable, values, &batch);
  CU(cuGraphExecEventWaitNodeSetEvent, executable, wait, second_event);
  CU(cuGraphExecEventRecordNodeSetEvent, executable, record, event);
  CU(cuGraphExecNodeSetParams, executable, any, &any_host);
  CU(cuGraphNodeSetEnabled, executable, copy, 0);
  run(executable);
}

// An edge from each of a kernel's ports, and a conditional node whose body runs once.
void special_edges_and_nodes() {
  CUgraph graph;
  CUgraphExec executable;
  CUgraphNode first, node;
  int value = 7;
  CUdeviceptr target = a;
  void* arguments[] = {&target, &value};
  CUgraphNodeParams kernel = {CU_GRAPH_NODE_TYPE_KERNEL}, conditional = {CU_GRAPH_NODE_TYPE_CONDITIONAL};
  kernel.kernel = {fill_function, 1, 1, 1, 15, 1, 1, 0, arguments};
  CU(cuGraphCreate, &graph, 0);
  CU(cuGraphAddNode, &first, graph, nullptr, nullptr, 0, &kernel);
  const CUgraphEdgeData edges[] = {{CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, 0, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC},
                                   {CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER}};
  for (const CUgraphEdgeData& edge : edges) {
    target += 256;
    CU(cuGraphAddNode, &node, graph, &first, &edge, 1, &kernel);
  }
  CU(cuGraphInstantiate, &executable, graph, 0);
  run(executable);

  CU(cuGraphCreate, &graph, 0);
  conditional.conditional = {0, CU_GRAPH_COND_TYPE_IF, 1, nullptr, context};
  CU(cuGraphConditionalHandleCreate, &conditional.conditional.handle, graph, context, 1, CU_GRAPH_COND_ASSIGN_DEFAULT);
  if (!CU(cuGraphAddNode, &node, graph, nullptr, nullptr, 0, &conditional)) return;
  CU(cuGraphAddNode, &node, conditional.conditional.phGraph_out[0], nullptr, nullptr, 0, &kernel);
  if (CU(cuGraphInstantiate, &executable, graph, 0)) run(executable);
}

void contexts() {
  CUcontext second, as_context;
  CUdeviceptr far;
  CU(cuCtxCreate, &second, nullptr, 0, 0);
  CU(cuMemAlloc, &far, 600);
  CU(cuMemcpyPeer, far, second, a, context, 30);
  CU(cuCtxSynchronize);
  CU(cuCtxDestroy, second);

  CUdevResource processors = {};
  CUdevResourceDesc description;
  CUgreenCtx green;
  CUstream green_stream;
  CU(cuDeviceGetDevResource, 0, &processors, CU_DEV_RESOURCE_TYPE_SM);
  CU(cuDevResourceGenerateDesc, &description, &processors, 1);
  if (!CU(cuGreenCtxCreate, &green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM)) return;
  CU(cuCtxFromGreenCtx, &as_context, green);
  CU(cuCtxPushCurrent, as_context);
  CU(cuMemsetD8, a, 0, 31);
  CU(cuCtxPopCurrent, &as_context);
  CU(cuGreenCtxRecordEvent, green, event);
  CU(cuGreenCtxWaitEvent, green, event);
  CU(cuGreenCtxStreamCreate, &green_stream, green, CU_STREAM_NON_BLOCKING, 0);
  CU(cuMemsetD8Async, b, 0, 32, green_stream);
  CU(cuStreamSynchronize, green_stream);
  finish();
  CU(cuStreamDestroy, green_stream);
  CU(cuGreenCtxDestroy, green);
}

int main() {
  for (auto part : {start, failing_calls, kernels, modules, copies, arrays_and_textures, memsets, allocations, ordering,
                    captured_graphs, built_graph, special_edges_and_nodes, contexts}) {
    part();
  }
  CU(cuStreamDestroy, other);
  RT(cudaFree, (void*)a);
  RT(cudaFreeHost, pinned);
  RT(cudaDeviceReset);
  say_result(failures == 0 && all_equal(host_runs, 7, 1));
}
