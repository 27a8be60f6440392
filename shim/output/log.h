// This process's log file. docs/reference/formats.md describes the records.
#pragma once

#include <string>
#include <string_view>

#include "shim/output/json.h"

namespace devguard {

// A record with its type and time.
JsonObject log_record(std::string_view type);

// Creates the file, if a log is wanted and there is none yet.
void open_log();

// Opens the log if need be. A failure is a gap, and later records are still tried.
void append_to_log(std::string_view record);

// The start of a record that is not in the log, with what ties it to the log.
JsonObject record_of_this_process(std::string_view type);

// For a file that is named after the open log. A reader never sees half of a replacement. False on failure.
bool replace_beside_log(std::string_view suffix, std::string_view text);
bool append_beside_log(std::string_view suffix, std::string_view text);

// While this lives, a marker beside the log says that a record is on its way. If the process is killed, it stays.
class RecordOnItsWay {
 public:
  RecordOnItsWay();
  RecordOnItsWay(const RecordOnItsWay&) = delete;
  RecordOnItsWay& operator=(const RecordOnItsWay&) = delete;
  ~RecordOnItsWay();

 private:
  std::string marker_;
};

// These are safe in a signal handler.
void log_gap(const char* sentence) noexcept;  // Of plain words, which need no escaping.
bool has_own_log() noexcept;                  // False in a vfork child, too.
void append_line_to_open_log(std::string_view line) noexcept;
void log_exit(int status) noexcept;

void forget_parent_log() noexcept;

}  // namespace devguard
