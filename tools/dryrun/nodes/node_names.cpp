// Preloaded under --nodes. It gives a process its node's host name, and finds every node at the loopback address.
// A namespace could do the first, but only where devguard may make one.
#include <dlfcn.h>
#include <netdb.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

bool is_node(const char* name) {
  const char* count = std::getenv("DEVGUARD_NODES");
  if (name == nullptr || count == nullptr || std::strncmp(name, "node", 4) != 0 || name[4] < '0' || name[4] > '9')
    return false;
  char* end = nullptr;
  return std::strtol(name + 4, &end, 10) < std::strtol(count, nullptr, 10) && *end == '\0';
}

const char* resolvable(const char* name, int family = AF_INET) {
  return !is_node(name) ? name : family == AF_INET6 ? "::1" : "127.0.0.1";
}

}  // namespace

#define NEXT(name) reinterpret_cast<decltype(&(name))>(dlsym(RTLD_NEXT, #name))

#pragma GCC visibility push(default)
extern "C" {

int uname(utsname* names) noexcept {
  if (syscall(SYS_uname, names) != 0) return -1;
  if (const char* node = std::getenv("DEVGUARD_NODE_NAME"))
    std::snprintf(names->nodename, sizeof names->nodename, "%s", node);
  return 0;
}

int gethostname(char* name, size_t size) noexcept {
  utsname names{};
  if (uname(&names) != 0) return -1;
  if (static_cast<size_t>(std::snprintf(name, size, "%s", names.nodename)) < size) return 0;
  errno = ENAMETOOLONG;
  return -1;
}

// What a fortified program calls.
int __gethostname_chk(char* name, size_t size, size_t room) noexcept {
  return gethostname(name, size < room ? size : room);
}

int getaddrinfo(const char* name, const char* service, const addrinfo* hints, addrinfo** found) {
  return NEXT(getaddrinfo)(resolvable(name, hints != nullptr ? hints->ai_family : AF_INET), service, hints, found);
}

hostent* gethostbyname(const char* name) { return NEXT(gethostbyname)(resolvable(name)); }

int gethostbyname_r(const char* name, hostent* entry, char* buffer, size_t size, hostent** found, int* error) {
  return NEXT(gethostbyname_r)(resolvable(name), entry, buffer, size, found, error);
}
}
#pragma GCC visibility pop
