// One way to mend a finding. docs/reference/formats.md describes the fields.
#pragma once

#include <algorithm>
#include <cctype>
#include <string>
#include <vector>

#include "tools/schema/edit.h"

namespace devguard {

// As `Trust` in _devguard/fixes/fix.py.
namespace trust {
inline constexpr const char* kAdvice = "advice";
inline constexpr const char* kGuess = "guess";
inline constexpr const char* kTrial = "trial";
inline constexpr const char* kSafe = "safe";
}  // namespace trust

// The operations whose edits are to C++, which the symbolizer writes and no trial can compile.
inline constexpr const char* kGuardExtension = "guard-extension";
inline constexpr const char* kGuardStableExtension = "guard-stable-extension";

struct Fix {
  std::string operation;
  std::string text;
  std::string trust;
  std::string subject;
  std::string device;
  std::vector<Edit> edits;
  bool at_use = false;  // It mends the failing call alone.
  std::vector<std::string> tested{};

  [[nodiscard]] bool may_be_written() const { return !edits.empty() && (trust == trust::kSafe || !tested.empty()); }

  [[nodiscard]] bool is_native() const { return operation == kGuardExtension || operation == kGuardStableExtension; }

  void drop_edits() {
    edits.clear();
    if (trust != trust::kGuess) trust = trust::kAdvice;
  }
};

inline std::vector<Edit> edits_to_write(const std::vector<Fix>& fixes) {
  const auto first = std::ranges::find_if(fixes, &Fix::may_be_written);
  return first == fixes.end() ? std::vector<Edit>() : first->edits;
}

inline std::string hint_of(const std::vector<Fix>& fixes) {
  std::string hint;
  for (const Fix& fix : fixes) {
    if (fix.trust != trust::kGuess) hint += (hint.empty() ? "" : "\nOr ") + fix.text;
  }
  if (hint.empty())
    return "No edit that devguard knows has passed its trial. Put each operand where this call needs it.";
  hint[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(hint[0])));
  return hint;
}

}  // namespace devguard
