// Writes down a call's parameters, and the driver's state of each object that they name.
#pragma once
#include <cupti.h>
#include <dlfcn.h>

#include <type_traits>
#include <utility>

#include "block.h"

#define TEXT(name) #name
// Nothing of NVIDIA's is linked: the runtime opens the driver privately, and the tool library is a choice.
#define CALL(library, function, ...) ((decltype(&function))dlsym(library, TEXT(function)))(__VA_ARGS__)
#define DRIVER(function, ...) (CALL(driver, function, __VA_ARGS__) == CUDA_SUCCESS)

inline void *driver, *tool;
inline bool is_cupti;
// What the call that is being described allows us to ask.
inline struct { bool are_outputs_set, are_handles_live, may_read_graphs; } moment;
// Never destroyed, like all our state: the runtime makes calls from its exit handlers.
inline std::string& state_lines = *new std::string;

// Unless the capture says so already.
inline void state(const std::string& kind, uint64_t handle, const std::string& value) {
  static auto& known = *new std::map<std::string, std::string>;
  const std::string key = kind + " " + hex(handle);
  if (known[key] != value) state_lines += key + " " + value + "\n";
  known[key] = value;
}

template <class Other> void note(const Other&) {}

inline void note(CUcontext context) {
  CUdevice device = 0;
  unsigned flags = 0;
  if (!context || !DRIVER(cuCtxPushCurrent, context)) return;
  const bool is_known = DRIVER(cuCtxGetDevice, &device) && DRIVER(cuCtxGetFlags, &flags);
  if (DRIVER(cuCtxPopCurrent, &context) && is_known) state("context", (uint64_t)context, words(device, flags));
}

inline void note(CUgreenCtx green) {
  CUcontext context;
  if (!green || !DRIVER(cuCtxFromGreenCtx, &context, green)) return;
  note(context);
  state("green", (uint64_t)green, words(context));
}

inline void note(CUstream stream) {
  CUstreamCaptureStatus status;
  const CUgraphNode* nodes;
  const CUgraphEdgeData* edges;
  CUgraph graph;
  size_t count;
  if (stream <= CU_STREAM_PER_THREAD) return;
  if (!DRIVER(cuStreamGetCaptureInfo, stream, &status, nullptr, &graph, &nodes, &edges, &count)) return;
  if (status != CU_STREAM_CAPTURE_STATUS_NONE) {
    // The other questions would invalidate the capture.
    return state("capture", (uint64_t)stream, words(graph, count) + " " + Block(nodes, count * 8).text());
  }
  CUcontext context = nullptr;
  unsigned flags;
  int priority;
  unsigned long long id;
  if (DRIVER(cuStreamGetCtx, stream, &context) && DRIVER(cuStreamGetFlags, stream, &flags) &&
      DRIVER(cuStreamGetPriority, stream, &priority) && DRIVER(cuStreamGetId, stream, &id)) {
    note(context);
    state("stream", (uint64_t)stream, words(context, flags, priority, id));
    state("capture", (uint64_t)stream, "0 0 []");
  }
}

inline void note(CUarray array) {
  CUDA_ARRAY3D_DESCRIPTOR descriptor = {};
  if (!array || !DRIVER(cuArray3DGetDescriptor, &descriptor, array)) return;
  state("array", (uint64_t)array, Block(&descriptor, sizeof descriptor).text());
}

// Every attribute of an allocation's first byte, by its number.
inline void note_address(uint64_t address) {
  static auto& starts = *new std::map<uint64_t, bool>;
  std::vector<uint64_t> values(CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID);
  for (int number = 1; number < (int)values.size(); number++) {
    auto attribute = (CUpointer_attribute)number;
    void* output = &values[number];
    if (attribute != CU_POINTER_ATTRIBUTE_P2P_TOKENS) (void)DRIVER(cuPointerGetAttributes, 1, &attribute, &output, address);
  }
  // A host pool's allocation has no range until a device may access it.
  const uint64_t start = values[CU_POINTER_ATTRIBUTE_RANGE_START_ADDR] ?: address;
  if (!values[CU_POINTER_ATTRIBUTE_MEMORY_TYPE]) {
    if (starts.erase(address)) state("memory", address, "0");
    return;
  }
  for (auto pointer : {CU_POINTER_ATTRIBUTE_DEVICE_POINTER, CU_POINTER_ATTRIBUTE_HOST_POINTER}) {
    if (values[pointer]) values[pointer] -= address - start;
  }
  starts[start] = true;
  state("memory", start, array_of(values));
}

inline void note_node_id(CUgraphNode node) {
  uint64_t id;
  if (is_cupti && CALL(tool, cuptiGetGraphNodeId, node, &id) == CUPTI_SUCCESS) state("id", (uint64_t)node, hex(id));
}

inline std::vector<CUgraphNode> nodes_of(CUgraph graph) {
  size_t count = 0;
  std::vector<CUgraphNode> nodes(DRIVER(cuGraphGetNodes, graph, nullptr, &count) ? count : 0);
  if (count) (void)DRIVER(cuGraphGetNodes, graph, nodes.data(), &count);
  return nodes;
}

void note_node(CUgraphNode node);

inline void note(CUgraph graph) {
  size_t count = 0;
  if (!graph || !moment.may_read_graphs || !DRIVER(cuGraphGetEdges, graph, nullptr, nullptr, nullptr, &count)) return;
  std::vector<CUgraphNode> nodes = nodes_of(graph), from(count), to(count);
  std::vector<CUgraphEdgeData> data(count);
  if (count) (void)DRIVER(cuGraphGetEdges, graph, from.data(), to.data(), data.data(), &count);
  for (CUgraphNode node : nodes) note_node(node);
  const std::string edges = hex(count) + " " + array_of(from) + " " + array_of(to) + " " + array_of(data);
  state("graph", (uint64_t)graph, hex(nodes.size()) + " " + array_of(nodes) + " " + edges);
}

inline void note_clones(CUgraph original, CUgraph clone) {
  for (CUgraphNode node : nodes_of(original)) {
    CUgraphNode copy;
    if (DRIVER(cuGraphNodeFindInClone, &copy, node, clone)) state("original", (uint64_t)copy, words(node));
  }
}

template <class T> concept Complete = requires { sizeof(T); };

template <class Other> void deepen(Block&, const Other&) {}

// Describes one field of `block`'s original. An array has `count` items.
template <class Field> void follow(Block& block, const Field& field, size_t count = 1) {
  using Target = std::remove_pointer_t<Field>;
  if constexpr (std::is_same_v<Field, const char*>) {
    block.replace(&field, quoted(field));
  } else if constexpr (std::is_same_v<Field, CUdeviceptr> || std::is_void_v<Target>) {
    if ((uint64_t)field >> 32) note_address((uint64_t)field);
  } else if constexpr (std::is_function_v<Target>) {
    if (field) block.replace(&field, "fn");
  } else if constexpr (std::is_pointer_v<Field> && Complete<Target>) {
    if (!field) return;
    Block inner(field, count * sizeof(Target));
    // An output holds no handle before the call has set it.
    const bool is_set = inner.is_readable() && (moment.are_outputs_set || std::is_const_v<Target>);
    for (size_t index = 0; is_set && index < count; index++) {
      if constexpr (std::is_class_v<Target>) deepen(inner, std::as_const(field[index]));
      else if constexpr (!std::is_pointer_v<Target> || !Complete<std::remove_pointer_t<Target>>) follow(inner, field[index]);
    }
    block.replace(&field, inner.text());
  } else if (moment.are_handles_live) {
    note(field);
  }
}

// The CUDA 13 runtime passes a CUkernel where a CUfunction is declared.
template <class Launch> void arguments(Block& block, CUfunction function, const Launch& launch) {
  const char* name = nullptr;
  const bool is_function = DRIVER(cuFuncGetName, &name, function);
  if (!is_function && !DRIVER(cuKernelGetName, &name, (CUkernel)function)) return;
  std::vector<size_t> layout;
  std::string values;
  for (size_t index = 0, offset, bytes; is_function ? DRIVER(cuFuncGetParamInfo, function, index, &offset, &bytes)
                                                    : DRIVER(cuKernelGetParamInfo, (CUkernel)function, index, &offset, &bytes); index++) {
    layout.insert(layout.end(), {offset, bytes});
    if (launch.kernelParams) values += (index ? " " : "") + Block(launch.kernelParams[index], bytes).text();
  }
  state("kernel", (uint64_t)function, quoted(name) + " " + words(is_function, layout.size() / 2) + " " + array_of(layout));
  if (launch.kernelParams) block.replace(&launch.kernelParams, "[" + values + "]");
  if constexpr (requires { launch.extra; }) {
    void *buffer = nullptr, *size = nullptr;
    for (void** entry = launch.extra; entry && *entry != CU_LAUNCH_PARAM_END; entry += 2) {
      (*entry == CU_LAUNCH_PARAM_BUFFER_POINTER ? buffer : size) = entry[1];
    }
    const size_t bytes = size ? *(size_t*)size : 0;
    if (launch.extra) block.replace(&launch.extra, "[1 " + Block(buffer, bytes).text() + " 2 [" + hex(bytes) + "] 0]");
  }
}

// The descriptors that hold pointers or handles. `follow` finds these by their argument's type.

inline void deepen(Block& block, const CUlaunchConfig& config) {
  follow(block, config.hStream);
  follow(block, config.attrs, config.numAttrs);
}

template <class Node> requires requires(Node node) { node.kernelParams, node.func; }
void deepen(Block& block, const Node& node) {
  if constexpr (requires { node.kern; }) arguments(block, node.func ? node.func : (CUfunction)node.kern, node);
  else arguments(block, node.func, node);
}

template <class Node> requires requires(Node node) { node.fn; }
void deepen(Block& block, const Node& node) { follow(block, node.fn); }

template <class Node> requires requires(Node node) { node.paramArray, node.count; }
void deepen(Block& block, const Node& node) { follow(block, node.paramArray, node.count); }

inline void deepen(Block& block, const CUgraphNodeParams& node) {
  switch (node.type) {
    case CU_GRAPH_NODE_TYPE_KERNEL: return deepen(block, node.kernel);
    case CU_GRAPH_NODE_TYPE_HOST: return deepen(block, node.host);
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP: return deepen(block, node.memOp);
    case CU_GRAPH_NODE_TYPE_GRAPH: return follow(block, node.graph.graph);
    case CU_GRAPH_NODE_TYPE_CONDITIONAL: return follow(block, node.conditional.phGraph_out, node.conditional.size);
    default: return;
  }
}

// The newer descriptors in the union begin as the older ones, which the getters fill.
inline void note_node(CUgraphNode handle) {
  CUgraphNodeParams node = {};
  if (!DRIVER(cuGraphNodeGetType, handle, &node.type)) return;
#define GET(kind, function, output) \
  if (node.type == CU_GRAPH_NODE_TYPE_##kind) (void)DRIVER(function, handle, output)
  GET(KERNEL, cuGraphKernelNodeGetParams, (CUDA_KERNEL_NODE_PARAMS*)&node.kernel);
  GET(MEMCPY, cuGraphMemcpyNodeGetParams, &node.memcpy.copyParams);
  GET(MEMSET, cuGraphMemsetNodeGetParams, (CUDA_MEMSET_NODE_PARAMS*)&node.memset);
  GET(HOST, cuGraphHostNodeGetParams, (CUDA_HOST_NODE_PARAMS*)&node.host);
  GET(GRAPH, cuGraphChildGraphNodeGetGraph, &node.graph.graph);
  GET(WAIT_EVENT, cuGraphEventWaitNodeGetEvent, &node.eventWait.event);
  GET(EVENT_RECORD, cuGraphEventRecordNodeGetEvent, &node.eventRecord.event);
  GET(MEM_ALLOC, cuGraphMemAllocNodeGetParams, (CUDA_MEM_ALLOC_NODE_PARAMS*)&node.alloc);
  GET(MEM_FREE, cuGraphMemFreeNodeGetParams, &node.free.dptr);
  GET(BATCH_MEM_OP, cuGraphBatchMemOpNodeGetParams, (CUDA_BATCH_MEM_OP_NODE_PARAMS*)&node.memOp);
  Block block(&node, sizeof node);
  const bool were_set = std::exchange(moment.are_outputs_set, true);
  deepen(block, std::as_const(node));
  moment.are_outputs_set = were_set;
  state("node", (uint64_t)handle, block.text());
  note_node_id(handle);
}
