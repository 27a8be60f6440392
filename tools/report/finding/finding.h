// A finding, as logs and reports hold it. docs/reference/formats.md describes the fields. Empty means not known.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tools/schema/fix.h"
#include "tools/schema/numbers.h"
#include "tools/schema/severity.h"

namespace devguard::report {

struct Frame {
  std::string function;
  std::string file;
  int line = 0;
  std::string source;
  std::string module;
  std::uint64_t offset = 0;
  std::string build_id;  // The module's, if the frame has no line, for a debug file to give it one later.
  bool python = false;
  bool inlined = false;
  bool framework = false;
  bool entry = false;  // Only before symbolizing: the outermost frame of one call of the interpreter's loop.

  bool known() const { return !file.empty() || !module.empty(); }
};

using Stack = std::vector<Frame>;

// A stack, and the frame of it that the user should look at.
struct Trace {
  Stack stack;
  Frame site;
};

struct Operand {
  std::string name;
  std::string device;
  std::string type;
  bool culprit = false;
  Trace origin;
};

struct RelatedPlace {
  std::string label;
  Trace trace;
};

struct Finding {
  std::string rule;
  Severity severity = Severity::kError;
  std::string message;
  std::string hint;
  std::string cause;
  std::string call;
  std::string argument;
  std::string device;
  Trace trace;
  std::optional<Operand> culprit;
  std::vector<Operand> operands;
  std::vector<RelatedPlace> related;
  std::vector<std::string> details;
  std::string test;
  std::vector<Fix> fixes;
  std::vector<Edit> edits;  // Those that go into a patch.
  int number_on_line = 0;
  std::string fingerprint;
  std::string suppressed;
  std::vector<std::string> suppression_lines;  // Once merged: one for each site and origin that it was seen with.
};

std::vector<Trace*> traces_of(Finding& finding);

// The line of a log record with the finding's keys replaced, and its other keys kept.
std::string with_finding(std::string_view record, const Finding& finding);

}  // namespace devguard::report
