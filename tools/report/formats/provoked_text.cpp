#include "tools/report/formats/provoked_text.h"

#include <algorithm>
#include <array>

#include "tools/report/base/text.h"

namespace devguard::report {
namespace {

using Row = std::array<std::string, 4>;

Row row_of(const MergedFinding& merged, const Style& style) {
  const Finding& finding = merged.finding;
  const bool has_origin = finding.culprit && finding.culprit->origin.site.known();
  return {printable(style.place(finding.trace.site)),
          has_origin ? printable(style.place(finding.culprit->origin.site)) : "",
          merged.tests.empty() ? "" : grouped(std::ssize(merged.tests)), printable(shortened(finding.message, 90))};
}

}  // namespace

std::string table_of_bugs(const JobReport& report, const Style& style) {
  std::vector<Row> rows{{"Fails at", "Made at", "Tests", "What happens"}};
  for (const MergedFinding& merged : report.findings) {
    if (merged.finding.severity != Severity::kNote) rows.push_back(row_of(merged, style));
  }
  if (rows.size() == 1) return {};
  std::array<std::size_t, 3> widths{};
  for (const Row& row : rows) {
    for (std::size_t at = 0; at < widths.size(); ++at) widths[at] = std::max(widths[at], width(row[at]));
  }
  std::string table;
  for (const Row& row : rows) {
    for (std::size_t at = 0; at < widths.size(); ++at)
      append(table, "  ", row[at], std::string(widths[at] - width(row[at]), ' '));
    append(table, "  ", row.back(), '\n');
  }
  return table;
}

std::string provoked_sentence(const Provoked& provoked) {
  std::string text = concat("With --provoke ", provoked.mode, ", ");
  if (provoked.tests == 0) {
    append(text, provoked.reached_gpu > 0 ? "the script reached" : "nothing reached", " a GPU.");
    return text + (provoked.failed > 0 ? " An assertion ended the script, so the rest of it is unchecked." : "");
  }
  append(text, grouped(std::min(provoked.reached_gpu, provoked.tests)), " of ", counted(provoked.tests, "test"),
         " reached a GPU", provoked.mode == "split" ? " with a split model." : ".");
  if (provoked.failed > 0)
    append(text, ' ', counted(provoked.failed, "test"), " ended early by a failure, which does not fail the run.");
  return text;
}

}  // namespace devguard::report
