// The notation of a capture, which ../src/replay/notation.rs reads.
#pragma once
#include <sys/uio.h>
#include <unistd.h>

#include <cstdint>
#include <cstdio>
#include <map>
#include <string>
#include <vector>

inline std::string hex(uint64_t word) {
  char text[17];
  snprintf(text, sizeof text, "%lx", word);
  return text;
}

// Paths and other free text stay out of a capture.
inline std::string quoted(const char* text) {
  const std::string name = text ? text : "";
  return '"' + (name.find_first_of("/\" ") == std::string::npos ? name : "") + '"';
}

// A copy of some memory as words, in which pointers are replaced by what they point to.
class Block {
 public:
  // What cannot be read is zero: the driver does not follow every pointer that it is given.
  Block(const void* start, size_t bytes) : start_((const char*)start), words_((bytes + 7) / 8) {
    const iovec ours = {words_.data(), bytes}, theirs = {(void*)start, bytes};
    is_readable_ = process_vm_readv(getpid(), &ours, 1, &theirs, 1, 0) == (ssize_t)bytes;
  }

  bool is_readable() const { return is_readable_; }

  // `field` lies in the original.
  void replace(const void* field, std::string text) { replaced_[((const char*)field - start_) / 8] = text; }

  std::string text() const {
    std::string text;
    for (size_t index = 0; index < words_.size(); index++) {
      size_t zeroes = 0;
      while (is_zero(index + zeroes)) zeroes++;
      text += index ? " " : "";
      text += replaced_.count(index) ? replaced_.at(index) : zeroes > 2 ? "0*" + hex(zeroes) : hex(words_[index]);
      if (zeroes > 2) index += zeroes - 1;
    }
    return "[" + text + "]";
  }

 private:
  bool is_zero(size_t index) const { return index < words_.size() && !words_[index] && !replaced_.count(index); }

  const char* start_;
  std::vector<uint64_t> words_;
  std::map<size_t, std::string> replaced_;
  bool is_readable_;
};

template <class... Values> std::string words(Values... values) {
  std::string text;
  ((text += " " + hex((uint64_t)values)), ...);
  return text.substr(1);
}

template <class Item> std::string array_of(const std::vector<Item>& items) {
  return Block(items.data(), items.size() * sizeof(Item)).text();
}
