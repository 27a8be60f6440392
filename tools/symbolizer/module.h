// Turns offsets in one ELF file into functions, files and lines.
#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "tools/report/finding/finding.h"

namespace devguard::symbolizer {

// For each offset, the inlined frames and then the real one.
using FramesByOffset = std::map<std::uint64_t, report::Stack>;

// Gives every key of `frames` at least one frame, whatever state the file is in. Only local files are read.
void symbolize_module(const std::string& path, bool with_lines, FramesByOffset& frames);

// The same from the module's debug file, or from a copy that was never stripped. The frames go on naming `module`.
void symbolize_from(const std::string& debug_file, const std::string& module, FramesByOffset& frames);

// Empty unless it is an ELF file that has one, and debug information.
std::string build_id_of_debug_file(const std::string& path);

std::string demangled(const char* name);

}  // namespace devguard::symbolizer
