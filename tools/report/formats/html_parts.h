// What the sections of the HTML page share.
#pragma once

#include <string>
#include <string_view>

#include "tools/report/base/text.h"
#include "tools/report/merge/job_report.h"

namespace devguard::report {

// Users' text gets into the page only through this.
inline std::string element(std::string_view tag, std::string_view text, std::string_view style_class = {}) {
  return concat('<', tag, style_class.empty() ? "" : concat(" class=\"", style_class, '"'), '>', markup_escaped(text),
                "</", tag, '>');
}

inline std::string folded(std::string_view title, const std::string& html, bool open = false) {
  return concat(open ? "<details open>" : "<details>", element("summary", title), html, "</details>\n");
}

// Each is empty if the report has nothing for it.
std::string collectives_html(const JobReport& report);
std::string gpu_map_html(const JobReport& report);
std::string memory_html(const JobReport& report, const std::string& root);

}  // namespace devguard::report
