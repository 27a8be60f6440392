#include "tools/cli/log_folder.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "tools/cli/console.h"
#include "tools/report/base/files.h"
#include "tools/report/base/text.h"
#include "tools/schema/gaps.h"

namespace devguard::cli {
namespace {

using report::concat;

constexpr std::string_view kRunLogSuffix = ".run.jsonl";

std::string make_temporary_folder() {
  for (const std::string& parent : {report::variable("TMPDIR"), std::string("/tmp"), std::string("/dev/shm")}) {
    std::string pattern = parent + "/devguard-XXXXXX";
    if (!parent.empty() && mkdtemp(pattern.data())) return pattern;
  }
  report::throw_errno("cannot make a temporary folder for the logs (give one with --log-dir)");
}

void make_folders(const std::string& path) {
  for (auto slash = path.find('/', 1); slash != std::string::npos; slash = path.find('/', slash + 1)) {
    if (slash + 1 < path.size()) mkdir(path.substr(0, slash).c_str(), 0777);
  }
  if (mkdir(path.c_str(), 0700) == 0 || report::is_folder(path)) return;
  if (errno == EEXIST) errno = ENOTDIR;
  report::throw_errno("cannot make the log folder " + path);
}

int create(const std::string& path) { return open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600); }

std::vector<std::string> names_in(const std::string& folder) {
  return report::names_in(folder).value_or(std::vector<std::string>());
}

}  // namespace

std::string host_name() {
  utsname names{};
  uname(&names);
  return names.nodename;
}

std::int64_t microseconds_now() {
  timeval time{};
  gettimeofday(&time, nullptr);
  return time.tv_sec * 1'000'000 + time.tv_usec;
}

LogFolder::LogFolder(const std::string& wanted)
    : temporary_(wanted.empty()), run_id_(concat(host_name(), '-', getpid(), '-', microseconds_now())) {
  if (!temporary_) make_folders(wanted);
  path_ = report::real_path(temporary_ ? make_temporary_folder() : wanted);
  for (const auto& name : names_in(path_))
    earlier_sizes_[name] = report::file_size(concat(path_, '/', name)).value_or(0);
  descriptor_ = create(run_log());
  if (descriptor_ < 0) report::throw_errno("cannot write in the log folder " + path_);
}

LogFolder::~LogFolder() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_) return;
  for (const auto& name : names_in(path_)) unlink(concat(path_, '/', name).c_str());
  rmdir(path_.c_str());
}

void LogFolder::append(const std::string& record) {
  records_ += record;
  if (write_failure_.empty() && !report::write_all(descriptor_, record)) write_failure_ = std::strerror(errno);
}

void LogFolder::close(std::int64_t records) {
  append(report::json_text(report::object({{"records", report::known(records)}}, std::exchange(end_, {}))));
  // If the job has deleted this log, the ones that it wrote afterwards would pass for all that there were.
  if (const int anew = create(run_log()); anew >= 0) {
    report::write_all(anew, records_);
    ::close(anew);
  }
}

std::string LogFolder::run_log() const { return concat(path_, '/', run_id_, kRunLogSuffix); }

std::optional<std::string> LogFolder::damage() const {
  if (!write_failure_.empty()) return concat("cannot write in the log folder ", path_, ": ", write_failure_);
  if (report::file_size(run_log()) > 0) return std::nullopt;
  return concat("Logs in ", path_, " were deleted while the job ran.");
}

void LogFolder::read_into(report::JobReader& reader) const {
  // From memory, in case the disk is full.
  const std::string own = end_.is_null() ? records_ : records_ + report::json_text(end_);
  reader.read_bytes(run_id_, [rest = std::string_view(own)]() mutable { return std::exchange(rest, {}); });
  const auto names = report::names_in(path_);
  if (!names) return reader.add_unreadable(path_, std::strerror(errno));
  for (const auto& name : *names) {
    const auto earlier = earlier_sizes_.find(name);
    // The simulator's logs are named by process id alone, which a container gives out again in each run.
    const bool is_old = earlier != earlier_sizes_.end() && !name.ends_with(".sim.jsonl");
    const bool is_log = name.ends_with(".jsonl") && !name.ends_with(kRunLogSuffix) && !is_old;
    if (is_log || name.ends_with(concat('.', run_id_, kUnloggedSuffix))) {
      reader.read_file(concat(path_, '/', name), earlier == earlier_sizes_.end() ? 0 : earlier->second);
    } else {
      say_if_verbose(concat("skipped ", path_, '/', name, ": it is no log of this run's job"));
    }
  }
}

}  // namespace devguard::cli
