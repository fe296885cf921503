// Shared by the libraries that show what NVIDIA's interfaces cost by themselves.
#pragma once
#include <cstdio>
#include <cstdlib>

#define CK(call) \
  if (const int status = (call)) fprintf(stderr, "%s returned %d\n", #call, status), exit(1)

// The driver says nothing when it cannot load a library.
inline int announce() {
  puts("floor: injected");
  return fflush(stdout) == 0;
}
