// A stand-in for NVML, with the mock's first GPU, one that is idle and one that others use. It makes a file `read` once it
// has been asked twice about the last.
#include <stdio.h>
#include <string.h>

enum { SUCCESS, NOT_SUPPORTED = 3, INSUFFICIENT_SIZE = 7 };

int nvmlInit_v2(void) { return SUCCESS; }
int nvmlDeviceGetCount_v2(unsigned* count) { return *count = 3, SUCCESS; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long* gpu) { return *gpu = index + 1, SUCCESS; }
int nvmlDeviceGetPowerUsage(long gpu, unsigned* milliwatts) { return *milliwatts = 299600 * gpu, SUCCESS; }
int nvmlDeviceGetEnforcedPowerLimit(long gpu, unsigned* milliwatts) { return NOT_SUPPORTED; }
int nvmlDeviceGetCurrentClocksEventReasons(long gpu, unsigned long long* bits) { return *bits = 0x48, SUCCESS; }
int nvmlDeviceGetComputeRunningProcesses_v3(long gpu, unsigned* count, void* list) {
  *count = gpu == 2 ? 0 : 3;
  return *count ? INSUFFICIENT_SIZE : SUCCESS;
}

int nvmlDeviceGetUUID(long gpu, char* text, unsigned room) {
  strncpy(text, "GPU-0#0#0#0#-0#0#-0#0#-0#0#-0#0#0#0#0#0#", room);
  for (char* digit; (digit = strchr(text, '#'));) *digit = '0' + gpu;
  return SUCCESS;
}

int nvmlDeviceGetClockInfo(long gpu, int kind, unsigned* mhz) {
  static int rounds;
  if (gpu == 3 && kind == 1 && ++rounds == 2) fclose(fopen("read", "w"));
  return *mhz = kind == 1 ? 1410 : 2619, SUCCESS;
}
