// What the loader would take from the C library if it had one.
#pragma once

#include <cstddef>

namespace devguard::sim {

inline constexpr std::size_t kMaxPath = 4096;
inline constexpr std::size_t kMaxName = 256;

// What follows `prefix` in `text`, or null.
inline const char* after(const char* text, const char* prefix) {
  for (; *prefix != '\0'; ++prefix, ++text) {
    if (*text != *prefix) return nullptr;
  }
  return text;
}

inline bool equal(const char* text, const char* other) {
  const char* rest = after(text, other);
  return rest != nullptr && *rest == '\0';
}

inline const char* file_name(const char* path) {
  const char* name = path;
  for (; *path != '\0'; ++path) {
    if (*path == '/') name = path + 1;
  }
  return name;
}

inline std::size_t copy(char* to, const char* from, std::size_t limit) {
  std::size_t length = 0;
  for (; from[length] != '\0' && length + 1 < limit; ++length) to[length] = from[length];
  to[length] = '\0';
  return length;
}

}  // namespace devguard::sim
