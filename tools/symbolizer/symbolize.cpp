#include "tools/symbolizer/symbolize.h"

#include <algorithm>
#include <filesystem>

#include "tools/report/base/files.h"
#include "tools/report/base/text.h"
#include "tools/symbolizer/extension_guard.h"
#include "tools/symbolizer/frameworks.h"
#include "tools/symbolizer/module.h"

namespace devguard::symbolizer {
namespace {

using report::Finding;
using report::Frame;
using report::Stack;

constexpr std::size_t kMaxSourceFileBytes = 16 << 20;
constexpr std::size_t kMaxSourceLineBytes = 240;
constexpr std::size_t kMaxFrames = 400;

class SourceFiles {
 public:
  std::string line(const std::string& path, int number) {
    auto [file, added] = texts_.try_emplace(path);
    // Only regular files: a script may have come from a pipe or a terminal.
    if (added && report::file_size(path)) file->second = report::read_file(path, kMaxSourceFileBytes).value_or("");
    std::string_view rest = file->second;
    if (rest.starts_with("\xEF\xBB\xBF")) rest.remove_prefix(3);
    for (; number > 1 && !rest.empty(); --number) rest.remove_prefix(std::min(rest.find('\n'), rest.size() - 1) + 1);
    return std::string(number == 1 ? rest.substr(0, rest.find('\n')) : "");
  }

 private:
  std::map<std::string, std::string> texts_;
};

bool is_eval_loop(const Frame& frame) {
  // The second is how the interpreter runs when it was built with tail calls.
  return !frame.inlined &&
         (frame.function.starts_with("_PyEval_EvalFrameDefault") || frame.function.starts_with("_TAIL_CALL_"));
}

// Each call of the interpreter's loop stands for the Python frames up to the next one marked `entry`.
Stack merged(const Stack& native, const Stack& python) {
  Stack stack;
  auto next = python.begin();
  std::size_t leftovers_at = std::string::npos;
  for (const auto& frame : native) {
    if (!is_eval_loop(frame) || next == python.end()) {
      stack.push_back(frame);
      continue;
    }
    do {
      stack.push_back(*next);
    } while (!(next++)->entry && next != python.end());
    leftovers_at = stack.size();
  }
  // The native stack was cut, or a stripped interpreter hides some calls of its loop.
  if (leftovers_at == std::string::npos) {
    const auto is_interpreter = [](const Frame& frame) { return is_interpreter_module(frame.module); };
    leftovers_at = std::find_if(stack.begin(), stack.end(), is_interpreter) - stack.begin();
  }
  stack.insert(stack.begin() + static_cast<std::ptrdiff_t>(leftovers_at), next, python.end());
  return stack;
}

Frame site_of(const Stack& stack) {
  auto site =
      std::find_if(stack.begin(), stack.end(), [](const Frame& frame) { return frame.python && !frame.framework; });
  if (site == stack.end())
    site = std::find_if(stack.begin(), stack.end(), [](const Frame& frame) { return !frame.framework; });
  return site == stack.end() ? Frame() : *site;
}

// Python may name a script relative to the folder where it started, which $PWD still holds after os.chdir.
std::string located(const std::string& file) {
  for (const std::string& path : {file, report::concat(report::variable("PWD"), '/', file)}) {
    if (report::exists(path)) return report::absolute(path);
  }
  return file;
}

void add_source(Frame& frame, SourceFiles& sources) {
  if (frame.source.empty() && !frame.file.empty()) frame.source = sources.line(frame.file, frame.line);
  frame.source = report::shortened(report::trim(frame.source), kMaxSourceLineBytes);
}

// The frames that were known keep what the job's machine made of them.
void add_lines_to(report::Trace& trace, const DebugFiles& files, SourceFiles& sources) {
  std::map<std::string, FramesByOffset> found;
  for (const Frame& frame : trace.stack) {
    if (frame.file.empty() && files.contains(frame.build_id)) found[frame.build_id][frame.offset];
  }
  if (found.empty()) return;
  for (auto& [id, frames] : found)
    symbolize_from(files.at(id), std::ranges::find(trace.stack, id, &Frame::build_id)->module, frames);
  Stack stack;
  for (const Frame& frame : trace.stack) {
    const bool is_found = frame.file.empty() && found.contains(frame.build_id);
    for (Frame each : is_found ? found[frame.build_id][frame.offset] : Stack{frame}) {
      if (is_found) add_source(each, sources);
      stack.push_back(std::move(each));
    }
  }
  Stack marked = stack;
  mark_frameworks(marked);
  for (std::size_t at = 0; at < stack.size(); ++at) stack[at].framework |= !stack[at].python && marked[at].framework;
  if (!trace.site.python) trace.site = site_of(stack);
  trace.stack = std::move(stack);
}

void finish_trace(report::Trace& trace, std::map<std::string, FramesByOffset>& modules, SourceFiles& sources) {
  Stack native;
  Stack python;
  for (auto& frame : trace.stack) {
    if (frame.python) {
      if (!frame.file.starts_with('<')) frame.file = located(frame.file);
      python.push_back(frame);
    } else if (!is_devguard(frame)) {
      const Stack& frames = modules[frame.module][frame.offset];
      native.insert(native.end(), frames.begin(), frames.end());
    }
  }
  Stack stack = merged(native, python);
  std::erase_if(stack, is_devguard);
  for (auto& frame : stack) add_source(frame, sources);
  mark_frameworks(stack);
  trace.site = site_of(stack);
  if (stack.size() > kMaxFrames) stack.resize(kMaxFrames);
  trace.stack = std::move(stack);
}

// A library opens a context on the GPU that its caller has chosen or left current, so that call is the line to change.
void move_site_to_users_call(report::Trace& trace) {
  const auto is_own = [](const Frame& frame) {
    return frame.python && !frame.framework && !report::installed_path(frame.file);
  };
  if (const auto own = std::ranges::find_if(trace.stack, is_own); own != trace.stack.end()) trace.site = *own;
}

// The part of a path that is the same in every checkout and environment.
std::string_view portable_path(std::string_view file) {
  if (const auto installed = report::installed_path(file)) return *installed;
  return report::path_under(report::repository_root(report::folder_of(file)), file).value_or(report::base_name(file));
}

// Leaves out the message and the devices, which differ from rank to rank.
std::string fingerprint_of(const Finding& finding) {
  std::string identity = finding.rule;
  const Frame& site = finding.trace.site;
  if (!site.file.empty()) {
    report::append(identity, '\n', portable_path(site.file), '\n', site.line, '\n', site.source);
  } else if (site.known()) {
    report::append(identity, '\n', report::base_name(site.module), '\n', site.offset);
  } else {
    report::append(identity, '\n', finding.call, '\n', finding.argument);
    for (const auto& frame : finding.trace.stack) report::append(identity, '\n', frame.function);
  }
  if (finding.number_on_line > 0) report::append(identity, '\n', finding.number_on_line);
  return report::hex(report::stable_hash(identity), 16);
}

}  // namespace

void symbolize(Finding& finding) {
  const auto traces = report::traces_of(finding);
  std::map<std::string, FramesByOffset> modules;
  for (const auto* trace : traces) {
    for (const auto& frame : trace->stack) {
      if (!frame.python && !is_devguard(frame)) modules[frame.module][frame.offset];
    }
  }
  // A framework's frames are folded, and its debug info can run to gigabytes.
  for (auto& [path, frames] : modules) symbolize_module(path, !is_framework_module(path), frames);
  SourceFiles sources;
  for (auto* trace : traces) finish_trace(*trace, modules, sources);
  if (finding.rule == "stray-context") move_site_to_users_call(finding.trace);
  // The table shows only an operand's origin. The culprit keeps its stack.
  for (auto& operand : finding.operands) operand.origin.stack.clear();
  add_guard_edits(finding);
  finding.fingerprint = fingerprint_of(finding);
}

DebugFiles find_debug_files(const std::string& folder) {
  namespace fs = std::filesystem;
  DebugFiles files;
  for (const auto& entry : fs::recursive_directory_iterator(folder, fs::directory_options::skip_permission_denied)) {
    if (const std::string id = build_id_of_debug_file(entry.path()); !id.empty()) files.emplace(id, entry.path());
  }
  return files;
}

void add_lines(Finding& finding, const DebugFiles& files) {
  SourceFiles sources;
  for (auto* trace : report::traces_of(finding)) add_lines_to(*trace, files, sources);
}

}  // namespace devguard::symbolizer
