#include "tools/report/formats/fit.h"

#include <algorithm>

#include "tools/report/base/text.h"
#include "tools/report/formats/memory_text.h"

namespace devguard::report {
namespace {

constexpr std::int64_t kGiB = std::int64_t{1} << 30;

// For CUDA's context, the libraries' kernels and NCCL's buffers, which the simulator does not count.
std::int64_t margin_of(const MemoryUse& use) { return std::min(2 * kGiB, use.capacity_bytes / 8); }

std::string parts_sentence(const MemoryUse& use) {
  std::vector<std::string> parts;
  for (const auto& [name, bytes] : parts_of(use)) parts.push_back(concat(size_text(bytes), ' ', name));
  return concat("That is ", join(parts, ", "), " (activations, temporaries and the allocator's cache).");
}

}  // namespace

std::optional<Fit> fit_of(const JobReport& report) {
  const bool has_failed = report.command_status.value_or(0) != 0;
  if (!report.simulated || report.timed_out || (has_failed && !report.ran_out_of_memory)) return std::nullopt;
  const MemoryUse* fullest = nullptr;
  for (const MemoryUse& use : report.memory) {
    if (use.capacity_bytes <= 0 || (has_failed && !use.ran_out)) continue;
    if (fullest == nullptr || use.reserved_bytes > fullest->reserved_bytes) fullest = &use;
  }
  if (fullest == nullptr) return std::nullopt;
  const bool is_tight = fullest->reserved_bytes > fullest->capacity_bytes - margin_of(*fullest);
  return Fit{has_failed ? "does-not-fit" : is_tight ? "tight" : "fits", fullest, report.simulated->inconclusive};
}

std::vector<std::string> fit_sentences(const JobReport& report) {
  const std::optional<Fit> fit = fit_of(report);
  if (!fit) return {};
  const MemoryUse& use = *fit->fullest;
  const bool is_small = use.reserved_bytes < std::min(kGiB, use.capacity_bytes / 4);
  if (fit->verdict == "fits" && is_small && report.simulated->only_rank < 0) return {};
  const std::string who = use.rank >= 0 ? concat("rank ", use.rank) : "the job";
  const std::string share =
      concat(size_text(use.reserved_bytes), " of ", use.device, "'s ", size_text(use.capacity_bytes));
  std::vector<std::string> lines;
  if (fit->verdict == "does-not-fit") {
    lines.push_back(concat("It does not fit: ", who, " had reserved ", share,
                           " when it ran out. A larger --gpu-memory shows how much it needs."));
  } else if (fit->verdict == "tight") {
    lines.push_back(concat("It may not fit: ", who, " reserves ", share,
                           ", and a real GPU also holds CUDA's context and NCCL's buffers."));
  } else {
    lines.push_back(
        concat("It fits: ", who, " reserves ", share, report.memory.size() > 1 ? ", and no GPU holds more." : "."));
  }
  if (use.parts) lines.push_back(parts_sentence(use));
  if (fit->depends_on_missing_values) {
    lines.emplace_back("Missing values could change this, if those that the job read decide a shape or a branch.");
  } else if (report.simulated->values == "none") {
    lines.emplace_back("The job read no missing value, so values would not change this.");
  }
  return lines;
}

}  // namespace devguard::report
