// A program that does what each line of its input says, and then prints it.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "mock.h"

static void never_end(const word *unused) {
  for (;;) pause();
}

static void take_two_seconds(const word *unused) { sleep(2); }

int main(int argc, char **argv) {
  const word buffer = device_memory(64), first = new_stream(), second = new_stream();
  word graph, executable;
  CU("cuStreamBeginCapture_v2", first);
  CU("cuMemsetD8Async", buffer, 0, 64, first);  // the node
  CU("cuStreamEndCapture", first, (word)&graph);
  CU("cuGraphInstantiateWithFlags", (word)&executable, graph);

  char line[64];
  puts("ready"), fflush(stdout);
  while (fgets(line, sizeof line, stdin)) {
    char *command = strtok(line, " \n");
    if (!strcmp(command, "steps")) {
      const word kernel = mock_kernel(strtok(NULL, " \n"), 1, NULL, NULL);
      const int count = atoi(strtok(NULL, " \n")), slow = atoi(strtok(NULL, " \n"));
      for (int step = 0; step < count; step++) {
        LAUNCH(kernel, first, buffer);
        usleep(step == slow ? 1500000 : 10000);
        SYNC(first);
      }
    } else if (!strcmp(command, "race")) {
      CU("cuGraphLaunch", executable, first);
      CU("cuMemsetD8Async", buffer, 0, 64, second);
      CU("cuCtxSynchronize");
    } else if (!strcmp(command, "hang")) {
      LAUNCH(mock_kernel("endless", 1, NULL, never_end), first, buffer);
      puts(command), fflush(stdout);
      SYNC(first);
    } else if (!strcmp(command, "wait")) {
      LAUNCH(mock_kernel("long", 1, NULL, take_two_seconds), first, buffer);
      SYNC(first);
    } else if (!strcmp(command, "child")) {
      system("echo abort | ./program > /dev/null");
    } else if (!strcmp(command, "abort")) {
      abort();
    }
    puts(command), fflush(stdout);
  }
}
