// Words one finding for a terminal.
#pragma once

#include <string>
#include <string_view>

#include "tools/report/finding/finding.h"

namespace devguard::report {

struct Style {
  bool colour = false;
  std::string folder;  // Paths under it are shown relative to it.

  enum class Tone { kStrong, kFaint, kPlace, kFix, kNote, kWarning, kError };

  // Makes the text printable, and colours it if colour is on.
  std::string paint(Tone tone, std::string_view text) const;
  std::string paint(Severity severity, std::string_view text) const;

  // "model.py:15", or "libext.so+0x11a9" without debug info.
  std::string place(const Frame& frame) const;
};

// "devguard: SEVERITY: RULE at FILE:LINE: MESSAGE", without a line feed.
std::string console_line(const Finding& finding, const Style& style);

// The rest of the full report, as whole lines: the diagnosis, and then the reference.
std::string explanation(const Finding& finding, const Style& style);

// From the site's source to the fix.
std::string diagnosis(const Finding& finding, const Style& style);

// The stack and the suppression line.
std::string reference(const Finding& finding, const Style& style);

// "To suppress: LINE" for each of the first few lines that it takes.
std::vector<std::string> suppression_advice(const Finding& finding);

std::string fix_line(const Finding& finding, const Style& style);

// "cudaMemcpy on cuda:0, argument dst"
std::string call_description(const Finding& finding);

// "position.table was made on cpu"
std::string origin_label(const Operand& culprit);

// The frame's function as reports show it.
std::string function_label(const Frame& frame);

// What a run of framework frames belongs to, such as "PyTorch, libcudart". Empty if it is only the language's runtime.
std::string fold_label(const Frame* first, const Frame* last);

// Shows the stack with source lines, folding framework frames. `shown` is a frame whose source is already on screen.
std::string folded_stack(const Stack& stack, const Frame& shown, const Style& style);

// If the site is in Python, and the faulty call is in native code that has lines: the innermost of those.
std::string native_line(const Finding& finding, const Style& style);

}  // namespace devguard::report
