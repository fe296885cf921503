// Uses NVTX's payload extension as NCCL does, and in its other forms.
#include <assert.h>
#include <dlfcn.h>
#include <nvtx3/nvToolsExtPayload.h>
#include <stddef.h>
#include <stdlib.h>

enum { REDUCTION = NVTX_PAYLOAD_SCHEMA_ID_STATIC_START, COLLECTIVE };

typedef struct {
  uint64_t communicator;
  short rank;
  int *unread;
  int reduction;
} Collective;

typedef struct {
  char name[6];
  float loss;
} Step;

static uint64_t register_schema(nvtxDomainHandle_t domain, const nvtxPayloadSchemaEntry_t *entries, uint64_t id) {
  nvtxPayloadSchemaAttr_t schema = {.type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC, .entries = entries, .schemaId = id};
  schema.fieldMask = NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_TYPE | NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_ENTRIES |
                     (id ? NVTX_PAYLOAD_SCHEMA_ATTR_FIELD_SCHEMA_ID : 0);
  return nvtxPayloadSchemaRegister(domain, &schema);
}

int main(void) {
  ((int (*)(void))dlsym(dlopen(getenv("RECORDER"), RTLD_NOW), "InitializeInjection"))();
  nvtxDomainHandle_t domain = nvtxDomainCreateA("ring");
  assert(nvtxDomainIsEnabled(domain));

  const nvtxPayloadEnum_t reductions[] = {{"sum", 0}, {"max", 2}};
  nvtxPayloadEnumAttr_t reduction = {.entries = reductions, .numEntries = 2, .sizeOfEnum = 4, .schemaId = REDUCTION};
  reduction.fieldMask = NVTX_PAYLOAD_ENUM_ATTR_FIELD_ENTRIES | NVTX_PAYLOAD_ENUM_ATTR_FIELD_NUM_ENTRIES |
                        NVTX_PAYLOAD_ENUM_ATTR_FIELD_SIZE | NVTX_PAYLOAD_ENUM_ATTR_FIELD_SCHEMA_ID;
  assert(nvtxPayloadEnumRegister(domain, &reduction) == REDUCTION);
  const nvtxPayloadSchemaEntry_t of_collective[] = {
      {0, NVTX_PAYLOAD_ENTRY_TYPE_UINT64, "communicator"},
      {0, NVTX_PAYLOAD_ENTRY_TYPE_SHORT, "rank"},
      {NVTX_PAYLOAD_ENTRY_FLAG_POINTER, NVTX_PAYLOAD_ENTRY_TYPE_INT, "unread"},
      {0, REDUCTION, "reduction", .offset = offsetof(Collective, reduction)},
      {0}};
  assert(register_schema(domain, of_collective, COLLECTIVE) == COLLECTIVE);
  const nvtxPayloadSchemaEntry_t of_step[] = {
      {NVTX_PAYLOAD_ENTRY_FLAG_EVENT_MESSAGE, NVTX_PAYLOAD_ENTRY_TYPE_CSTRING, .arrayOrUnionDetail = 6},
      {0, NVTX_PAYLOAD_ENTRY_TYPE_FLOAT, "loss"},
      {0}};

  const Collective values = {77, -3, (int *)8, 2};
  const nvtxPayloadData_t collective = {COLLECTIVE, sizeof values, &values}, cut = {COLLECTIVE, 9, &values};
  const nvtxPayloadData_t step = {register_schema(domain, of_step, 0), SIZE_MAX, &(Step){"step", 0.5f}};
  nvtxEventAttributes_t named = {.version = NVTX_VERSION, .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
                                 .messageType = NVTX_MESSAGE_TYPE_ASCII, .message.ascii = "init"};
  nvtxDomainRangePushEx(domain, &named);
  assert(nvtxRangePopPayload(domain, &collective, 1) == 0);

  named.message.ascii = "reduce";
  named.payloadType = NVTX_PAYLOAD_TYPE_EXT, named.reserved0 = 1, named.payload.ullValue = (uintptr_t)&collective;
  nvtxDomainRangePushEx(domain, &named);
  assert(nvtxRangePushPayload(domain, &step, 1) == 1);
  nvtxDomainRangePop(domain), nvtxDomainRangePop(domain);
  nvtxRangeEndPayload(domain, nvtxRangeStartPayload(domain, &step, 1), &cut, 1);
  nvtxMarkPayload(NULL, &step, 1);
}
