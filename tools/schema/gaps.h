// A gap is something that devguard failed to record or read. These are its routes besides the log.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <string_view>

namespace devguard {

// An empty file beside a log, which stands for a record that is not in it.
inline constexpr const char* kUnloggedSuffix = ".unlogged";

// A file with this suffix stands for a process that has started workers, and has not exited with 0.
inline constexpr const char* kUnfinishedSuffix = ".unfinished";

// `devguard run` listens for gaps on an abstract socket. Anyone can list its name, which is the first half of a random
// key, so a message counts only if it starts with the whole key.
inline constexpr std::size_t kGapKeyBytes = 32;

inline sockaddr_un gap_socket_address(std::string_view key) {
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = "\0devguard-"};
  key.copy(address.sun_path + sizeof "devguard-", kGapKeyBytes / 2);
  return address;
}

}  // namespace devguard
