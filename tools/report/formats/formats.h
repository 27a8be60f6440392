// The report in the formats that pipelines and people read.
#pragma once

#include <string>

#include "tools/report/merge/job_report.h"

namespace devguard::report {

// `root` is the checkout's folder, to which paths are made relative.
using Renderer = std::string(const JobReport& report, const std::string& root);

#define FORMAT(name, ...) Renderer name##_report;
#include "tools/report/formats/formats.def"
#undef FORMAT

struct Format {
  const char* option;
  Renderer* render;
  const char* help;
  const char* signature;
};

inline constexpr Format kFormats[] = {
#define FORMAT(name, option, ...) {option, name##_report, __VA_ARGS__},
#include "tools/report/formats/formats.def"
#undef FORMAT
};

// Workflow commands, one line for each finding.
Renderer github_annotations;

// Markdown for $GITHUB_STEP_SUMMARY.
Renderer github_step_summary;

}  // namespace devguard::report
