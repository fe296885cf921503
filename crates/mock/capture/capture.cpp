// Writes down what CUPTI or the Sanitizer API tells a subscriber, for the mock to replay.
//
//   CUDA_INJECTION64_PATH=libcapture.so CAPTURE_LIBRARY=libcupti.so.13 CAPTURE_OUTPUT=file program
//
// It is for test programs that call CUDA from their main thread alone.
#include "describe.h"

#include <sanitizer_callbacks.h>

#include <mutex>
#include <set>

namespace {

constexpr size_t kBufferBytes = 1 << 20;

struct Capture {
  FILE* output;
  // A call's line waits for its outputs, and so do the lines after it.
  std::vector<std::string> lines;
  std::vector<size_t> open_calls;
  std::set<CUgraphNode> clones;
  std::mutex activity_mutex;
  std::string activity;
};

Capture& capture = *new Capture;
thread_local bool is_asking;

std::string parameters(unsigned domain, uint32_t id, const void* pointer) {
#define ENTRY_POINT(api, name, ...)                                     \
  case CUPTI_CB_DOMAIN_##api##_API << 16 | CUPTI_##api##_TRACE_CBID_##name: { \
    const auto& p = *(const name##_params*)pointer;                     \
    Block block(&p, sizeof p);                                          \
    __VA_ARGS__ return block.text();                                    \
  }
  switch (pointer ? domain << 16 | id : 0) {
#include "entry_points.inc"
    default: return "0";
  }
}

void add(const std::string& line) {
  capture.lines.push_back(std::exchange(state_lines, "") + line + "\n");
}

void write_lines() {
  const std::lock_guard lock(capture.activity_mutex);
  for (const std::string& line : std::exchange(capture.lines, {})) fputs(line.c_str(), capture.output);
  fputs(std::exchange(capture.activity, "").c_str(), capture.output);
  fflush(capture.output);
}

// What only the call that makes a clone can tell.
void note_clones(const std::string& name, const void* pointer) {
  CUgraph child;
  if (const auto* p = (const cuGraphClone_params*)pointer; name == "cuGraphClone") {
    ::note_clones(p->originalGraph, *p->phGraphClone);
  }
  if (const auto* p = (const cuGraphAddChildGraphNode_params*)pointer; name == "cuGraphAddChildGraphNode") {
    if (DRIVER(cuGraphChildGraphNodeGetGraph, *p->phGraphNode, &child)) ::note_clones(p->childGraph, child);
  }
  for (CUgraphNode clone : std::exchange(capture.clones, {})) note_node_id(clone);
}

// Both libraries number their domains and entry points alike.
template <class Data> void on_call(unsigned domain, uint32_t id, const Data& data, uint32_t correlation) {
  const std::string name = data.functionName;
  const auto has = [&](const char* part) { return name.find(part) != std::string::npos; };
  // The runtime makes hundreds of the first two, and the last would identify the machine.
  if (has("GetProcAddress") || has("cuDeviceGetAttribute") || has("Uuid")) return;
  const bool is_driver = domain == CUPTI_CB_DOMAIN_DRIVER_API, is_entry = (int)data.callbackSite == CUPTI_API_ENTER;
  const bool is_ending = has("Destroy") || has("Release") || has("Reset");
  const uint32_t result = is_entry || !data.functionReturnValue ? 0 : *(const uint32_t*)data.functionReturnValue;
  moment = {!is_entry && !result, is_entry || !(is_ending || result), !has("Capture") || has("EndCapture")};
  const std::string block = parameters(domain, id, data.functionParams);
  if (is_entry) {
    if (is_driver && !is_ending && data.context) note(data.context);
    capture.open_calls.push_back(capture.lines.size());
    return add("call " + hex(domain) + " " + quoted(name.c_str()) + " " + words(data.context, correlation));
  }
  // The call in which we were loaded.
  if (capture.open_calls.empty()) return;
  if (is_driver && !result) note_clones(name, data.functionParams);
  std::string& line = capture.lines[capture.open_calls.back()];
  line.insert(line.size() - 1, " " + block);
  capture.open_calls.pop_back();
  add("return " + words(result, data.context));
  if (!capture.open_calls.empty()) return;
  if (is_cupti && has("Synchronize")) CALL(tool, cuptiActivityFlushAll, 0);
  write_lines();
}

void on_cupti_resource(uint32_t id, const CUpti_ResourceData& data) {
  Block block(&data, sizeof data);
  const auto* graph = (const CUpti_GraphData*)data.resourceDescriptor;
  const bool is_of_graph = id >= CUPTI_CBID_RESOURCE_GRAPH_CREATED && id <= CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED;
  block.replace(&data.resourceDescriptor, is_of_graph && graph ? Block(graph, sizeof *graph).text() : "0");
  if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED || id == CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED) note_node_id(graph->node);
  if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED) capture.clones.insert(graph->node);
  if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_DESTROY_STARTING) capture.clones.erase(graph->node);
  if (id != CUPTI_CBID_RESOURCE_MODULE_PROFILED) add("callback " + words(CUPTI_CB_DOMAIN_RESOURCE, id) + " " + block.text());
}

// Empty for a callback that is not kept.
std::string sanitizer_data(unsigned domain, uint32_t id, const void* data) {
  const auto with_name = [&](size_t bytes, const Sanitizer_LaunchData& launch) {
    Block block(data, bytes);
    block.replace(&launch.functionName, quoted(launch.functionName));
    return block.text();
  };
  switch (domain << 16 | id) {
    case SANITIZER_CB_DOMAIN_RESOURCE << 16 | SANITIZER_CBID_RESOURCE_CONTEXT_CREATION_FINISHED:
    case SANITIZER_CB_DOMAIN_RESOURCE << 16 | SANITIZER_CBID_RESOURCE_CONTEXT_DESTROY_STARTING:
    case SANITIZER_CB_DOMAIN_RESOURCE << 16 | SANITIZER_CBID_RESOURCE_GREEN_CONTEXT_CREATION_FINISHED:
    case SANITIZER_CB_DOMAIN_RESOURCE << 16 | SANITIZER_CBID_RESOURCE_GREEN_CONTEXT_DESTROY_STARTING:
      return Block(data, sizeof(Sanitizer_ResourceContextData)).text();
    case SANITIZER_CB_DOMAIN_RESOURCE << 16 | SANITIZER_CBID_RESOURCE_MODULE_LOADED:
    case SANITIZER_CB_DOMAIN_RESOURCE << 16 | SANITIZER_CBID_RESOURCE_MODULE_UNLOAD_STARTING: {
      // Without the machine code.
      const auto& module = *(const Sanitizer_ResourceModuleData*)data;
      return "[" + words(module.context, module.module, 0, 0, module.library) + "]";
    }
    case SANITIZER_CB_DOMAIN_LAUNCH << 16 | SANITIZER_CBID_LAUNCH_BEGIN:
      return with_name(sizeof(Sanitizer_LaunchData), *(const Sanitizer_LaunchData*)data);
    case SANITIZER_CB_DOMAIN_GRAPHS << 16 | SANITIZER_CBID_GRAPHS_NODE_LAUNCH_BEGIN: {
      const auto& node = *(const Sanitizer_GraphNodeLaunchData*)data;
      return node.nodeType == CU_GRAPH_NODE_TYPE_KERNEL ? with_name(sizeof node, node.launchData) : Block(data, sizeof node).text();
    }
    default: return "";
  }
}

void on_callback(void*, unsigned domain, uint32_t id, const void* data) {
  if (gettid() != getpid()) return;
  const bool is_call = domain == CUPTI_CB_DOMAIN_DRIVER_API || domain == CUPTI_CB_DOMAIN_RUNTIME_API;
  // Our own question can be what loads a module, which a replay must hear of.
  if (is_call && is_asking) return;
  const bool was_asking = std::exchange(is_asking, true);
  if (is_call && is_cupti) {
    on_call(domain, id, *(const CUpti_CallbackData*)data, ((const CUpti_CallbackData*)data)->correlationId);
  } else if (is_call) {
    on_call(domain, id, *(const Sanitizer_CallbackData*)data, 0);
  } else if (is_cupti) {
    // The end of cuInit comes with no data.
    if (data) on_cupti_resource(id, *(const CUpti_ResourceData*)data);
  } else if (const std::string block = sanitizer_data(domain, id, data); !block.empty()) {
    add("callback " + words(domain, id) + " " + block);
  }
  is_asking = was_asking;
}

void on_buffer_wanted(uint8_t** buffer, size_t* bytes, size_t* max_records) {
  *buffer = (uint8_t*)calloc(kBufferBytes, 1), *bytes = kBufferBytes, *max_records = 0;
}

void on_buffer_done(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t used) {
  std::vector<uint8_t*> starts;
  for (CUpti_Activity* record = nullptr; CALL(tool, cuptiActivityGetNextRecord, buffer, used, &record) == CUPTI_SUCCESS;) {
    starts.push_back((uint8_t*)record);
  }
  starts.push_back(buffer + used);
  const std::lock_guard lock(capture.activity_mutex);
  for (size_t index = 0; index + 1 < starts.size(); index++) {
    const size_t bytes = starts[index + 1] - starts[index];
    const auto* kernel = (const CUpti_ActivityKernel9*)starts[index];
    Block block(kernel, bytes);
    if (kernel->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) block.replace(&kernel->name, quoted(kernel->name));
    capture.activity += "activity " + hex(bytes) + " " + block.text() + "\n";
  }
  free(buffer);
}

bool start_cupti() {
  CUpti_SubscriberHandle subscriber;
  int status = CALL(tool, cuptiSubscribe, &subscriber, (CUpti_CallbackFunc)on_callback, nullptr);
  for (auto domain : {CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_CB_DOMAIN_RESOURCE}) {
    status |= CALL(tool, cuptiEnableDomain, 1, subscriber, domain);
  }
  status |= CALL(tool, cuptiActivityRegisterCallbacks, on_buffer_wanted, on_buffer_done);
  for (auto kind : {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMCPY2,
                    CUPTI_ACTIVITY_KIND_MEMSET}) {
    status |= CALL(tool, cuptiActivityEnable, kind);
  }
  return status == 0;
}

bool start_sanitizer() {
  Sanitizer_SubscriberHandle subscriber;
  int status = CALL(tool, sanitizerSubscribe, &subscriber, (Sanitizer_CallbackFunc)on_callback, nullptr);
  for (auto domain : {SANITIZER_CB_DOMAIN_DRIVER_API, SANITIZER_CB_DOMAIN_RUNTIME_API, SANITIZER_CB_DOMAIN_RESOURCE,
                      SANITIZER_CB_DOMAIN_LAUNCH, SANITIZER_CB_DOMAIN_GRAPHS}) {
    status |= CALL(tool, sanitizerEnableDomain, 1, subscriber, domain);
  }
  return status == 0;
}

}  // namespace

extern "C" int InitializeInjection() {
  const char *library = getenv("CAPTURE_LIBRARY"), *path = getenv("CAPTURE_OUTPUT");
  driver = dlopen("libcuda.so.1", RTLD_NOW);
  tool = library ? dlopen(library, RTLD_NOW) : nullptr;
  capture.output = path ? fopen(path, "w") : nullptr;
  is_cupti = tool && dlsym(tool, "cuptiSubscribe");
  if (!tool || !capture.output || !(is_cupti ? start_cupti() : start_sanitizer())) {
    fputs("capture: CAPTURE_LIBRARY must name a usable CUPTI or Sanitizer API, and CAPTURE_OUTPUT a file to write\n", stderr);
    _exit(2);
  }
  return 1;
}
