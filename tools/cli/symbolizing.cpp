#include "tools/cli/symbolizing.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <set>

#include "tools/cli/installation.h"
#include "tools/report/base/files.h"
#include "tools/report/base/text.h"
#include "tools/report/finding/privacy.h"
#include "tools/report/finding/record.h"

namespace devguard::cli {
namespace {

using report::concat;
using report::Finding;

// Nothing if it failed.
std::optional<std::string> ask_symbolizer(std::vector<std::string> words, std::string_view question) {
  words.insert(words.begin(), private_dir() + "/devguard-symbolizer");
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  const int input = memfd_create("question", MFD_CLOEXEC), output = memfd_create("answer", MFD_CLOEXEC);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  pid_t child = 0;
  int status = 1;
  const bool has_answered = report::write_all(input, question) && lseek(input, 0, SEEK_SET) == 0 &&
                            posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ) == 0 &&
                            waitpid(child, &status, 0) == child && status == 0 && lseek(output, 0, SEEK_SET) == 0;
  auto answer = has_answered ? report::read_descriptor(output, SIZE_MAX) : std::nullopt;
  posix_spawn_file_actions_destroy(&actions);
  close(input);
  close(output);
  return answer;
}

std::set<std::string> modules_without_lines(const std::vector<Finding*>& findings) {
  std::set<std::string> modules;
  for (Finding* finding : findings) {
    for (const report::Trace* trace : traces_of(*finding)) {
      for (const report::Frame& frame : trace->stack) {
        if (frame.framework || !frame.file.empty() || frame.module.empty()) continue;
        modules.insert(concat(report::base_name(frame.module), frame.build_id.empty()
                                                                   ? ", whose build ID is not in the log"
                                                                   : ", whose build ID is " + frame.build_id));
      }
    }
  }
  return modules;
}

}  // namespace

void add_lines_from(const std::string& folder, report::JobReport& job) {
  if (!report::is_folder(folder)) throw report::InputError(concat("--debug-dir: ", folder, " is not a folder"));
  std::vector<Finding*> findings;
  std::string question;
  for (auto* list : {&job.findings, &job.suppressed}) {
    for (report::MergedFinding& merged : *list) question += with_finding("{}", *findings.emplace_back(&merged.finding));
  }
  if (findings.empty()) return;
  const std::string answer = ask_symbolizer({"--debug-dir", folder}, question).value_or("");
  const std::vector<std::string_view> lines = report::split(report::trim(answer), '\n');
  report::Record record;
  for (std::size_t at = 0; at < findings.size(); ++at) {
    if (lines.size() != findings.size() || record.parse(lines[at]))
      throw report::InputError("the symbolizer could not use the files in " + folder);
    Finding located = record.finding();
    drop_needless_source(located);
    const std::vector<report::Trace*> traces = traces_of(located), targets = traces_of(*findings[at]);
    for (std::size_t each = 0; each < std::min(traces.size(), targets.size()); ++each)
      *targets[each] = std::move(*traces[each]);
  }
  for (const std::string& module : modules_without_lines(findings))
    job.add_notice(concat("No file in ", folder, " has lines for ", module, '.'));
}

void locate_first_read(report::JobReport& job) {
  if (!job.simulated || job.simulated->first_read_stack.empty()) return;
  Finding bare_stack;
  bare_stack.trace.stack = job.simulated->first_read_stack;
  const std::string answer = ask_symbolizer({}, with_finding("{}", bare_stack)).value_or("");
  const std::vector<std::string_view> lines = report::split(answer, '\n');
  if (report::Record record; lines.size() > 1 && !record.parse(lines[1]))
    job.simulated->first_read = record.finding().trace.site;
  job.simulated->first_read.source.clear();
}

}  // namespace devguard::cli
