// Finishes a finding that the shim sent with raw stacks.
#pragma once

#include <map>
#include <string>

#include "tools/report/finding/finding.h"

namespace devguard::symbolizer {

// Symbolizes and merges each stack, picks its site, and sets the fingerprint.
void symbolize(report::Finding& finding);

// Paths by build ID.
using DebugFiles = std::map<std::string, std::string>;

// Searches the folder and all below it. A file's name does not matter.
DebugFiles find_debug_files(const std::string& folder);

// For a finding that was symbolized where its modules had no debug information. Its fingerprint stays.
void add_lines(report::Finding& finding, const DebugFiles& files);

}  // namespace devguard::symbolizer
