// The folder that one run's processes log into.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "tools/report/finding/finding_json.h"
#include "tools/report/readers/job_reader.h"

namespace devguard::cli {

class LogFolder {
 public:
  // With no path, makes a temporary folder and removes it in the end. Throws InputError.
  explicit LogFolder(const std::string& wanted);
  LogFolder(const LogFolder&) = delete;
  LogFolder& operator=(const LogFolder&) = delete;
  ~LogFolder();

  const std::string& path() const { return path_; }
  const std::string& run_id() const { return run_id_; }

  // Adds a line to the run's own log.
  void append(const std::string& record);

  // The last line is read with the others, and written once `close` knows how many records the job's logs have.
  void end_with(report::Json end) { end_ = std::move(end); }
  void close(std::int64_t records = -1);

  // Says what went wrong with the folder itself, if anything did.
  std::optional<std::string> damage() const;

  // Reads what has been logged since this object was made, and nothing older.
  void read_into(report::JobReader& reader) const;

 private:
  std::string run_log() const;

  std::string path_;
  bool temporary_;
  std::string run_id_;
  std::map<std::string, std::int64_t> earlier_sizes_;
  int descriptor_ = -1;
  std::string records_;
  report::Json end_;
  std::string write_failure_;
};

std::string host_name();
std::int64_t microseconds_now();

}  // namespace devguard::cli
