// The file of --write-suppressions.
#include "tools/report/base/text.h"
#include "tools/report/finding/suppressions.h"
#include "tools/report/formats/formats.h"

namespace devguard::report {

std::string known_findings_report(const JobReport& report, const std::string& /*root*/) {
  std::set<std::string> lines;  // Sorted, so that a committed file changes only when the findings do.
  for (const auto* list : {&report.findings, &report.suppressed}) {
    for (const MergedFinding& merged : *list) {
      if (merged.finding.severity != Severity::kNote)
        std::ranges::move(suppressions_for(merged.finding), std::inserter(lines, lines.end()));
    }
  }
  std::string text = "# Known findings of devguard, for --suppressions. --write-suppressions replaces this file.\n";
  for (const std::string& line : lines) append(text, line, '\n');
  return text;
}

}  // namespace devguard::report
