// Makes far too many NVTX calls, from many threads in turn, before CUDA would start.
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <pthread.h>
#include <stdlib.h>

static void* flood(void* unused) {
  for (int i = 0; i < 10000; i++) {
    nvtxRangePushA("early");
    nvtxRangePop();
  }
  return NULL;
}

int main(void) {
  for (int i = 0; i < 30; i++) {
    pthread_t thread;
    pthread_create(&thread, NULL, flood, NULL);
    pthread_join(thread, NULL);
  }
  nvtxRangePushA("open");
  ((int (*)(void))dlsym(dlopen(getenv("RECORDER"), RTLD_NOW), "InitializeInjection"))();
  nvtxMarkA("late");
  nvtxRangePop();
}
