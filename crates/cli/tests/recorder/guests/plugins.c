// usage: program LIBRARY...
// With PLUGIN set to a file's name, this is such a library: the same code, said to come from there.
#include "mock.h"
#include <assert.h>
#include <dlfcn.h>

#ifdef PLUGIN
#line 1 PLUGIN
int fail(void) {
  mock_fail_next(1);
  return CU("cuCtxSynchronize") + 1;
}
#else
int main(int count, char **libraries) {
  CU("cuCtxSynchronize");
  int (*previous)(void) = NULL;
  for (int index = 1; index < count; ++index) {
    void *library = dlopen(libraries[index], RTLD_NOW);
    int (*fail)(void) = dlsym(library, "fail");
    assert(previous == NULL || fail == previous);
    (previous = fail)();
    dlclose(library);
  }
}
#endif
