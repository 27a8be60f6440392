#include "tools/report/readers/input_names.h"

#include <fnmatch.h>

#include <string>

#include "tools/report/base/files.h"
#include "tools/report/base/text.h"
#include "tools/schema/gaps.h"

namespace devguard::report {
namespace {

// Looks past compression, and past the number that rotating a log adds.
bool is_named(std::string_view path, const std::string& pattern) {
  const std::string whole = pattern + "?(.[0-9]*([-0-9]))?(.gz|.bz2|.xz|.zst|.lz4)";
  return fnmatch(whole.c_str(), lower_case(base_name(path)).c_str(), FNM_EXTMATCH) == 0;
}

}  // namespace

// HOST-PID-START, where START has 16 digits, or HOST-PID for the simulator.
bool is_log_name(std::string_view name) {
  return is_named(
      name, concat("*-+([0-9])@(-", replaced(std::string(16, 'N'), "N", "[0-9]"), "?(.run|.collectives)|.sim).jsonl"));
}

bool is_capture_name(std::string_view name) { return is_named(name, "@(!(a).out|*.log|*.txt|*.err|stdout|stderr)"); }

bool may_be_input_name(std::string_view name) {
  return is_capture_name(name) || is_named(name, "*.@(jsonl|ndjson|json|zip|tar|tgz)") ||
         name.ends_with(kUnloggedSuffix) || name.ends_with(kUnfinishedSuffix);
}

}  // namespace devguard::report
