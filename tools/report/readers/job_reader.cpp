#include "tools/report/readers/job_reader.h"

#include <cerrno>
#include <cstring>
#include <filesystem>

#include "tools/report/base/files.h"
#include "tools/report/base/text.h"
#include "tools/report/readers/archive.h"
#include "tools/report/readers/input_names.h"
#include "tools/report/readers/report_reader.h"
#include "tools/schema/gaps.h"

namespace devguard::report {
namespace {

constexpr std::int64_t kMaxWarnings = 20;
constexpr int kMaxArchiveDepth = 4;

std::string name_of_input(const std::string& path) { return path == "-" ? "standard input" : path; }

// Hidden files include the ._ companions that macOS adds to archives.
bool is_hidden(std::string_view path) { return base_name(path).starts_with('.'); }

// Opening a pipe that merely lies in a folder could wait for ever.
bool is_special_file(const std::string& path) {
  std::error_code unknown;
  return std::filesystem::is_other(path, unknown);
}

}  // namespace

JobReader::JobReader(const Suppressions& suppressions, Say warn, Say explain, RunFilter run)
    : table_(suppressions),
      is_one_run_(!run.id.empty()),
      readers_{{report_, table_, std::move(run)}, {report_, table_}},
      warn_(std::move(warn)),
      explain_(std::move(explain)) {}

void JobReader::read_path(const std::string& path) {
  const std::int64_t before = recognized_ + unreadable_;
  const bool folder = path != "-" && is_folder(path);
  named_ = name_of_input(path);
  folder ? read_folder(path) : read_file(path);
  if (recognized_ + unreadable_ > before) return;
  add_unreadable(named_, folder ? "it holds no logs, reports or console output of devguard's, so nothing was checked"
                                : "it has no log record, finding or summary of devguard's, so nothing was checked");
}

void JobReader::read_folder(const std::string& folder) {
  const auto [known, is_new] = was_recognized_.try_emplace(real_path(folder));
  recognized_ += known->second;
  if (!is_new && !known->first.empty()) return;
  const std::int64_t before = recognized_;
  const auto names = names_in(folder);
  if (!names) return add_unreadable(folder, std::strerror(errno));
  for (const auto& name : *names) {
    const std::string path = concat(folder, folder.ends_with('/') ? "" : "/", name);
    if (is_hidden(name)) continue;
    if (is_folder(path)) {
      read_folder(path);
    } else if (may_be_input_name(name) && !is_special_file(path)) {
      read_file(path);
    } else {
      explain_(concat("skipped ", path, ": no log, report or console output has such a name"));
    }
  }
  known->second = recognized_ > before;
}

void JobReader::read_file(const std::string& path, std::int64_t offset) {
  const std::string real = path == "-" ? "" : real_path(path);
  const auto [known, is_new] = was_recognized_.try_emplace(real.empty() ? path : real);
  recognized_ += known->second;
  if (!is_new) return;
  const std::int64_t before = recognized_;
  read_bytes(name_of_input(path), bytes_of_file(path, offset));
  known->second = recognized_ > before;
}

void JobReader::exclude(const std::string& path) { was_recognized_.try_emplace(real_path(path)); }

void JobReader::read_bytes(const std::string& name, const ByteSource& bytes, int depth) try {
  if (name.ends_with(kUnloggedSuffix)) {
    ++recognized_;
    return report_.add_gap(concat("A process failed to log something, or was killed while it did (", name, ")."));
  }
  if (name.ends_with(kUnfinishedSuffix)) {
    ++recognized_;
    return readers_.logs.add_unfinished_starter(std::filesystem::path(name).stem());
  }
  if (depth > kMaxArchiveDepth) throw InputError(concat("archives are nested past the limit of ", kMaxArchiveDepth));
  unpack(bytes, [&](const std::optional<std::string>& member, const ByteSource& content) {
    if (!member) return read_text(name, content);
    if (!is_hidden(*member)) read_bytes(concat(name, '/', *member), content, depth + 1);
  });
} catch (const InputError& error) {
  add_unreadable(name, error.what());
}

void JobReader::read_text(const std::string& name, const ByteSource& bytes) {
  const TextReader text(readers_, name, bytes);
  readers_.logs.end_file();
  readers_.console.end_file(name);
  recognized_ += text.is_recognized && !text.is_too_new;
  explain_(concat(text.is_recognized ? "read " : "found nothing of devguard's in ", name));
  if (!text.failure.empty()) return add_unreadable(name, text.failure);
  if (!text.is_recognized) {
    // Another run may have just made its log, or have been refused. This run's processes have other routes for
    // failures.
    const bool may_be_empty = is_one_run_ || name.ends_with(".run.jsonl");
    if (is_log_name(name) && !(may_be_empty && text.is_empty)) return add_unreadable(name, "this log has no records");
    if (name != named_ && !is_capture_name(name)) return;
    if (text.is_binary)
      return add_unreadable(name, concat("it is neither text nor one of the compressed forms ", kPackings));
  }
  for (const auto& problem : text.problems) {
    if (report_.skipped_lines < kMaxWarnings) warn_(problem + "; the line is skipped");
  }
  if (text.damaged_lines == 0) return;
  add_count(report_.skipped_lines, text.damaged_lines);
  report_.add_gap(
      concat("Skipped ", counted(text.damaged_lines, "damaged line"), " of ", name, ", so findings may be missing."));
}

void JobReader::add_unreadable(const std::string& name, std::string_view reason) {
  const std::string sentence = concat("cannot read ", name, ": ", reason);
  if (++unreadable_ <= kMaxWarnings) warn_(sentence);
  report_.add_gap(sentence);
  report_.has_unreadable_input |= !is_one_run_;
}

JobReport JobReader::finish() {
  readers_.logs.finish();
  for (const auto& json : readers_.reports) {
    if (readers_.record.parse(json)) throw std::bad_alloc();  // It has parsed once already.
    add_report(readers_.record, report_, table_);
  }
  table_.finish(report_);
  return std::move(report_);
}

}  // namespace devguard::report
