#include "tools/simulator/common/log.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <chrono>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>
#include <span>
#include <string>

#include "tools/schema/json_string.h"
#include "tools/schema/numbers.h"
#include "tools/schema/tests.h"
#include "tools/schema/variables.h"
#include "tools/simulator/common/unmodelled.h"

namespace devguard::sim {
namespace {

constexpr const char* kEventNames[] = {"unmodelled",      "static-runtime", "uncomputed",
                                       "read-uncomputed", "notice",         "gap"};

struct Logged {
  std::mutex mutex;
  std::set<std::string> lines;
};

// Never destroyed, because jobs call CUDA from their destructors.
Logged* logged;

__attribute__((constructor(101))) void start_log() {
  logged = new Logged;
  pthread_atfork(nullptr, nullptr, [] { logged = new Logged; });
}

const char* log_folder() {
  const char* folder = std::getenv("DEVGUARD_SIM_LOG_DIR");
  return folder != nullptr && *folder != '\0' ? folder : nullptr;
}

// The file is opened for each record: records are few, and a job may close descriptors that it does not own.
bool append(const char* folder, const std::string& line) {
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  const std::string path = std::string(folder) + '/' + host + '-' + std::to_string(getpid()) + ".sim.jsonl";
  const int file = open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  if (file < 0) return false;
  const bool written = write(file, line.data(), line.size()) == static_cast<ssize_t>(line.size());
  close(file);
  return written;
}

// The members that let a report say which line came first. The symbolizer's README describes such a stack.
std::string time_and_stack() {
  void* addresses[64];
  std::string frames;
  for (const void* address : std::span(addresses, backtrace(addresses, std::size(addresses)))) {
    Dl_info symbol;
    link_map* module = nullptr;
    char path[PATH_MAX];
    if (dladdr1(address, &symbol, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP) == 0 ||
        realpath(*module->l_name != '\0' ? module->l_name : "/proc/self/exe", path) == nullptr) {
      continue;
    }
    frames += (frames.empty() ? R"({"module":)" : R"(,{"module":)") + json_string(path) + R"(,"offset":)" +
              std::to_string(reinterpret_cast<uintptr_t>(address) - 1 - module->l_addr) + '}';
  }
  const auto now = std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds(1);
  return R"(,"time":)" + std::to_string(now) + R"(,"stack":{"native":[)" + frames + "]}";
}

}  // namespace

bool log_event(Event event, std::string_view name) {
  const int saved_errno = errno;
  std::string line = R"({"schema":)" + std::to_string(kSchema) + R"(,"type":"simulator","event":")" +
                     kEventNames[static_cast<int>(event)] + R"(","name":)" + json_string(name);
  if (const char* run = std::getenv(env::kRunId.name)) line += R"(,"run":)" + json_string(run);
  if (event == Event::kStaticRuntime) line += R"(,"pid":)" + std::to_string(getpid());
  const std::string_view test = event == Event::kReadUncomputed ? test_named_by(std::getenv(kCurrentTestVariable)) : "";
  if (!test.empty()) line += R"(,"test":)" + json_string(test);
  if (const std::lock_guard lock(logged->mutex); !logged->lines.insert(line).second) return false;
  line += (event == Event::kReadUncomputed ? time_and_stack() : "") + "}\n";
  const char* folder = log_folder();
  if ((folder == nullptr || !append(folder, line)) && event == Event::kUnmodelled) {
    dprintf(STDERR_FILENO, "devguard: the simulator does not model %s\n", std::string(name).c_str());
  }
  errno = saved_errno;
  return true;
}

void note_gpu_use() {
  const char* expects_shim = std::getenv("DEVGUARD_SIM_EXPECTS_SHIM");
  const auto is_shim = [](dl_phdr_info* module, size_t, void*) -> int {
    return std::string_view(module->dlpi_name).ends_with("/libdevguard.so");
  };
  if (expects_shim == nullptr || *expects_shim != '1' || dl_iterate_phdr(is_shim, nullptr) != 0) return;
  log_event(Event::kGap, std::string("A process of ") + program_invocation_short_name +
                             " used a GPU without the shim, and is unchecked.");
}

void warn(std::string_view sentence) {
  if (log_event(Event::kNotice, sentence)) dprintf(STDERR_FILENO, "devguard: %s\n", std::string(sentence).c_str());
}

}  // namespace devguard::sim

void devguard_sim_unmodelled(const char* function) {
  devguard::sim::log_event(devguard::sim::Event::kUnmodelled, function);
}
