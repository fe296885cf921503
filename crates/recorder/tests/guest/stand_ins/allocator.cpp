#include <pthread.h>

#include <thread>

#include "torch.h"

extern "C" void report(void* block, int64_t change) { c10::reportMemoryUsageToProfiler(block, change, 11, 22, {1, 3}); }

extern "C" void report_from_new_thread(void* early, void* block, int64_t change, const char* name) {
  std::thread([=] {
    pthread_setname_np(pthread_self(), "new");
    report(early, change);
    pthread_setname_np(pthread_self(), name);
    report(block, change);
  }).join();
}

extern "C" void report_often(long times) {
  for (long i = 0; i < times; i++) report(reinterpret_cast<void*>(999), i % 2 ? -512 : 512);
}
