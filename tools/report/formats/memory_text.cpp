#include "tools/report/formats/memory_text.h"

#include <algorithm>
#include <cstdio>
#include <span>

#include "tools/report/base/text.h"

namespace devguard::report {
namespace {

constexpr std::size_t kHoldersShown = 3;

}  // namespace

std::string size_text(std::int64_t bytes) {
  const double mebibytes = static_cast<double>(bytes) / (1 << 20);
  char text[32];
  std::snprintf(text, sizeof text, mebibytes < 1024 ? "%.1f MiB" : "%.1f GiB",
                mebibytes < 1024 ? mebibytes : mebibytes / 1024);
  return text;
}

std::vector<const MemoryUse*> fullest_first(const JobReport& report) {
  std::vector<const MemoryUse*> rows;
  rows.reserve(report.memory.size());
  for (const MemoryUse& use : report.memory) rows.push_back(&use);
  std::ranges::stable_sort(rows, std::greater(), &MemoryUse::peak_bytes);
  return rows;
}

std::string memory_line(const MemoryUse& row, const Style& style) {
  std::string line =
      concat(row.rank >= 0 ? concat("rank ", row.rank, ' ') : "", row.device, "  ", size_text(row.peak_bytes));
  const char* separator = ": ";
  for (const auto& [site, bytes] : std::span(row.holders).first(std::min(row.holders.size(), kHoldersShown))) {
    if (bytes < row.peak_bytes / 100) break;
    append(line, separator, size_text(bytes), " from ", style.place(site));
    separator = ", ";
  }
  return line;
}

std::vector<std::pair<std::string, std::int64_t>> parts_of(const MemoryUse& use) {
  const MemoryParts known = use.parts.value_or(MemoryParts());
  std::vector<std::pair<std::string, std::int64_t>> parts;
  std::int64_t rest = std::max<std::int64_t>(use.reserved_bytes, 0);
  for (const auto& [name, bytes] :
       {std::pair("weights", known.weights), {"gradients", known.gradients}, {"optimizer state", known.optimizer}}) {
    if (bytes > 0) rest -= parts.emplace_back(name, std::min(bytes, rest)).second;
  }
  parts.emplace_back("other", rest);
  return parts;
}

}  // namespace devguard::report
