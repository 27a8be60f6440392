// Findings that the user has asked to silence.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tools/report/finding/finding.h"

namespace devguard::report {

struct Suppression {
  enum class Kind { kRule, kFunction, kFile, kLibrary, kOrigin };
  struct Term {
    Kind kind;
    std::string pattern;
    std::string line_digest = {};  // For an origin, what follows the @.
  };

  std::vector<Term> terms;
  std::string text;  // The line without its comment.
  std::int64_t line = 0;

  bool matches(const Finding& finding) const;

  // Whether it silences what `suggested` was written for: another site or origin that was merged into the finding.
  bool covers(const Suppression& suggested, const Finding& finding) const;
};

struct Suppressions {
  std::string path;
  std::vector<Suppression> lines;
  std::vector<std::string> problems;  // One "PATH:LINE: what is wrong" for each line that was left out.

  // Throws InputError if the file cannot be read.
  static Suppressions load(const std::string& path);

  void add_line(std::string_view line, std::int64_t number);
  const Suppression* first_match(const Finding& finding) const;
};

// "no rule is named 'x'", with the nearest name if one is near.
std::string unknown_rule_message(std::string_view id);

// A line that silences this finding and little else.
std::string suppression_for(const Finding& finding);

// That line first, and then those for the other sites and origins that were merged into the finding.
std::vector<std::string> suppressions_for(const Finding& finding);

}  // namespace devguard::report
