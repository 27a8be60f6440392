#include "tools/report/base/text.h"
#include "tools/report/formats/checkout.h"
#include "tools/report/formats/formats.h"
#include "tools/report/formats/summary.h"

namespace devguard::report {
namespace {

std::string escaped_lines(std::string_view text) {
  std::vector<std::string> lines;
  for (const auto line : split(text, '\n')) lines.push_back(markup_escaped(line));
  return join(lines, "\n");
}

class Suite {
 public:
  enum class Outcome { kPassed, kFailure, kError, kSkipped };

  struct Case {
    std::string name;
    std::string group;
    std::string file;
    Outcome outcome;
    std::string message;
    std::string text;
  };

  void add(const Case& test) {
    constexpr const char* kTags[] = {"system-out", "failure", "error", "skipped"};
    // CI systems keep only one of the cases that share a name.
    const int uses = ++name_uses_[test.name];
    const auto outcome = static_cast<int>(test.outcome);
    ++totals_[outcome];
    append(cases_, "    <testcase classname=\"", markup_escaped(test.group), "\" name=\"", markup_escaped(test.name),
           uses > 1 ? concat(" (", uses, ')') : "", test.file.empty() ? "" : "\" file=\"", markup_escaped(test.file),
           "\" time=\"0\">\n      <", kTags[outcome]);
    if (test.outcome != Outcome::kPassed) append(cases_, " message=\"", markup_escaped(test.message), '"');
    append(cases_, '>', escaped_lines(test.text), "</", kTags[outcome], ">\n    </testcase>\n");
  }

  std::string xml() const {
    const std::string totals = concat(" name=\"devguard\" tests=\"", totals_[0] + totals_[1] + totals_[2] + totals_[3],
                                      "\" failures=\"", totals_[1], "\" errors=\"", totals_[2], "\" time=\"0\"");
    return concat("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites", totals, ">\n  <testsuite", totals,
                  " skipped=\"", totals_[3], "\">\n", cases_, "  </testsuite>\n</testsuites>\n");
  }

 private:
  std::string cases_;
  std::map<std::string, int> name_uses_;
  int totals_[4] = {};
};

using Outcome = Suite::Outcome;

// Always there, so that a clean run is not an empty suite and a crashed one is not a green suite.
Suite::Case job_case(const JobReport& report, const std::string& root) {
  Suite::Case test{"job",
                   "devguard",
                   "",
                   Outcome::kPassed,
                   coverage(report),
                   concat(coverage(report), '\n', join(caveats(report, {false, root}), "\n"))};
  const std::vector<std::string> bad_ends = endings(report);
  if (report.lacks_required_cuda()) {
    test.outcome = Outcome::kFailure;
  } else if (report.fails_for_gaps()) {
    test.outcome = Outcome::kError;
    test.message = "Incomplete: " + report.gaps.front();
  } else if (((!bad_ends.empty() || report.exit_code != 0) && !report.failed()) || report.ended_unexplained()) {
    test.outcome = Outcome::kError;
    test.message = bad_ends.empty() ? concat("The run ended with status ", report.exit_code, '.') : join(bad_ends, " ");
  } else if (report.simulated && report.simulated->inconclusive) {
    test.outcome = Outcome::kSkipped;
    test.message = "The dry run is inconclusive.";
  }
  return test;
}

}  // namespace

std::string junit_report(const JobReport& report, const std::string& root) {
  Suite suite;
  for (const auto* list : {&report.findings, &report.suppressed}) {
    for (const auto& merged : *list) {
      const Finding& finding = merged.finding;
      const Style style = plain_style(merged, root);
      const bool suppressed = list == &report.suppressed;
      suite.add({concat(finding.rule, finding.trace.site.known() ? " at " + style.place(finding.trace.site) : ""),
                 "devguard." + finding.rule, checkout_path(anchor_of(merged, root), merged, root).value_or(""),
                 suppressed             ? Outcome::kSkipped
                 : report.fails(merged) ? Outcome::kFailure
                                        : Outcome::kPassed,
                 suppressed ? "Suppressed by " + finding.suppressed : finding.message,
                 finding_text(merged, style, true)});
    }
  }
  suite.add(job_case(report, root));
  return suite.xml();
}

}  // namespace devguard::report
