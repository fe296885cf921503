// A parent that exports and a child that imports, joined by a socket.
#pragma once
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "pipeline.h"

struct Peer {
  int socket;

  template <class T>
  void send(const T& value) const { CK(write(socket, &value, sizeof value) != sizeof value); }

  template <class T>
  T receive() const {
    T value;
    CK(read(socket, &value, sizeof value) != sizeof value);
    return value;
  }

  // Sends a descriptor, or with -1 receives one.
  int pass(int descriptor) const {
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof descriptor)] = {};
    char byte = 0;
    iovec piece{&byte, 1};
    msghdr message{nullptr, 0, &piece, 1, control, sizeof control, 0};
    cmsghdr* header = CMSG_FIRSTHDR(&message);
    *header = {CMSG_LEN(sizeof descriptor), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(header), &descriptor, sizeof descriptor);
    CK((descriptor < 0 ? recvmsg(socket, &message, 0) : sendmsg(socket, &message, 0)) != 1);
    memcpy(&descriptor, CMSG_DATA(header), sizeof descriptor);
    return descriptor;
  }

  void share(int* buffer) const {
    cudaIpcMemHandle_t handle;
    CK(cudaIpcGetMemHandle(&handle, buffer));
    send(handle);
  }

  int* open() const {
    int* buffer;
    CK(cudaIpcOpenMemHandle((void**)&buffer, receive<cudaIpcMemHandle_t>(), cudaIpcMemLazyEnablePeerAccess));
    return buffer;
  }
};

// The importer says whether the result is right. Neither may have used CUDA before.
template <class Exporter, class Importer>
int run_both(Exporter exporter, Importer importer) {
  int ends[2], status;
  CK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
  const pid_t child = fork();
  CK(child < 0);
  close(ends[child == 0]);
  preload(produce, consume, delay);
  if (child == 0) return !importer(Peer{ends[0]});
  exporter(Peer{ends[1]});
  CK(waitpid(child, &status, 0) != child);
  say_result(status == 0);
  return 0;
}
