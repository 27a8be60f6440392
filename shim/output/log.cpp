#include "shim/output/log.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <vector>

#include "shim/base/lock.h"
#include "shim/base/no_cancellation.h"
#include "shim/base/options.h"
#include "shim/base/rank.h"
#include "shim/output/console.h"
#include "shim/output/gaps.h"
#include "shim/output/workers.h"
#include "tools/schema/gaps.h"
#include "tools/schema/numbers.h"
#include "tools/schema/secrets.h"

namespace devguard {
namespace {

constexpr std::size_t kMarkerBytes = PATH_MAX + 2 * NAME_MAX;

enum class State { kUnopened, kOpening, kOpen };
constinit std::atomic<State> state{State::kUnopened};
constinit char path[PATH_MAX] = {};
constinit pid_t owner = 0;
constinit std::int64_t start_time = 0;
constinit std::atomic<bool> has_failed{false};

std::int64_t microseconds_now() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return now.tv_sec * 1'000'000 + now.tv_nsec / 1000;
}

// The file is opened for each record: a descriptor that is kept may be closed by the job, and its number reused.
bool append(std::string_view line, int flags, const char* to = path) {
  const NoCancellation uninterrupted;
  const int file = open(to, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOFOLLOW | flags, S_IRUSR | S_IWUSR);
  if (file < 0) return false;
  const bool written = write_all(file, line);
  const int error = errno;
  close(file);
  errno = error;
  return written;
}

// An empty file needs no descriptor and no room on the disk. The run's id keeps it from failing other runs.
void make_marker(unsigned number, char (&marker)[kMarkerBytes]) noexcept {
  const char* run = options().run_id;
  std::snprintf(marker, sizeof marker, "%s.%u.%s%s", path, number, *run != '\0' ? run : "job", kUnloggedSuffix);
  mknod(marker, S_IFREG | S_IRUSR | S_IWUSR, 0);
}

// Safe in a signal handler, which strerror is not.
void admit_failure(const char* reason) noexcept {
  if (has_failed.exchange(true)) return;
  static constinit char text[kMarkerBytes] = {};
  make_marker(0, text);
  std::snprintf(text, sizeof text, "cannot write the log of process %d: %s.", getpid(), reason);
  announce_gap(text);
}

void make_folders(const std::string& folder) {
  for (std::size_t slash = 0; slash != std::string::npos;) {
    slash = folder.find('/', slash + 1);
    mkdir(folder.substr(0, slash).c_str(), S_IRWXU);
  }
}

std::string host_name() {
  char name[HOST_NAME_MAX + 1] = {};
  gethostname(name, sizeof name - 1);
  std::ranges::replace(name, '/', '_');
  return name;
}

std::vector<std::string> command_words() {
  const NoCancellation uninterrupted;
  char text[1024] = {};
  const int file = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  const ssize_t size = read(file, text, sizeof text - 1);
  close(file);
  std::vector<std::string> words;
  for (const char* word = text; word < text + size; word += words.back().size() + 1) words.emplace_back(word);
  return masked_command(std::move(words));
}

std::string path_beside_log(std::string_view suffix) {
  const std::string_view log = path;
  return std::string(log.substr(0, log.rfind('.'))).append(suffix);
}

std::string process_record(std::int64_t time) {
  char folder[PATH_MAX];
  JsonObject record = JsonObject().string("type", "process").number("time", time);
  record.number("schema", kSchema).string("version", DEVGUARD_VERSION).string("host", host_name());
  record.number("pid", getpid()).number("parent", getppid()).json("command", json_array(command_words(), json_string));
  record.string("starter", mark_starter());
  if (getcwd(folder, sizeof folder) != nullptr) record.string("cwd", folder);
  record.string("run", options().run_id);
  const RankVariables variables = rank_variables();
  if (variables.rank) record.number("rank", variables.rank->value);
  if (variables.local_rank) record.number("local_rank", variables.local_rank->value);
  if (variables.world_size) record.number("world_size", variables.world_size->value);
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) record.json("visible_devices", json_string(visible));
  return record.text();
}

}  // namespace

JsonObject log_record(std::string_view type) {
  return JsonObject().string("type", type).number("time", microseconds_now());
}

void open_log() {
  if (options().log_dir[0] == '\0') return;
  if (state.load() == State::kUnopened) {
    const std::string folder = options().log_dir;
    const std::int64_t time = microseconds_now();
    const std::string name = host_name() + "-" + std::to_string(getpid()) + "-" + std::to_string(time);
    const std::string file = folder + "/" + name + ".jsonl";
    make_folders(folder);
    const std::string first_line = process_record(time) + "\n";
    if (State expected = State::kUnopened; state.compare_exchange_strong(expected, State::kOpening)) {
      path[file.copy(path, sizeof path - 1)] = '\0';
      owner = getpid();
      start_time = time;
      if (!append(first_line, O_CREAT | O_EXCL)) admit_failure(std::strerror(errno));
      state.store(State::kOpen);
    }
  }
  for (int attempt = 0; state.load() == State::kOpening; ++attempt) back_off(attempt);
}

void append_to_log(std::string_view record) {
  open_log();
  if (!has_own_log() || (!has_failed.load() && append(std::string(record) + "\n", 0))) return;
  admit_failure(std::strerror(errno));
  // The file may be gone, or end in half a line.
  append("\n" + std::string(record) + "\n", O_CREAT);
}

JsonObject record_of_this_process(std::string_view type) {
  JsonObject record = log_record(type).number("schema", kSchema).string("run", options().run_id);
  return record.string("host", host_name()).number("pid", getpid()).number("start", start_time);
}

bool replace_beside_log(std::string_view suffix, std::string_view text) {
  const std::string whole = path_beside_log(suffix);
  const std::string partial = whole + ".part";
  return append(text, O_CREAT | O_TRUNC, partial.c_str()) && rename(partial.c_str(), whole.c_str()) == 0;
}

bool append_beside_log(std::string_view suffix, std::string_view text) {
  return append(text, 0, path_beside_log(suffix).c_str());
}

RecordOnItsWay::RecordOnItsWay() {
  static constinit std::atomic<unsigned> count{0};
  open_log();
  if (!has_own_log()) return;
  char marker[kMarkerBytes];
  make_marker(++count, marker);
  marker_ = marker;
}

RecordOnItsWay::~RecordOnItsWay() {
  if (!marker_.empty()) unlink(marker_.c_str());
}

void log_gap(const char* sentence) noexcept {
  announce_gap(sentence);
  char line[256];
  std::snprintf(line, sizeof line, "{\"type\":\"gap\",\"text\":\"%.200s\"}\n", sentence);
  append_line_to_open_log(line);
}

bool has_own_log() noexcept { return state.load() == State::kOpen && owner == getpid(); }

void append_line_to_open_log(std::string_view line) noexcept {
  if (has_own_log() && !append(line, 0)) admit_failure(errno == ENOENT ? "it is gone" : "a write failed");
}

void log_exit(int status) noexcept {
  char line[80];
  std::snprintf(line, sizeof line, "{\"type\":\"exit\",\"time\":%" PRId64 ",\"status\":%d}\n", microseconds_now(),
                status);
  append_line_to_open_log(line);
}

void forget_parent_log() noexcept { state.store(State::kUnopened); }

}  // namespace devguard
