#include "shim/report/provocation.h"

#include <array>
#include <atomic>
#include <mutex>
#include <ranges>

#include "shim/base/lock.h"
#include "tools/schema/rules.h"

namespace devguard {
namespace {

using Text = std::array<char, 2048>;

constinit Lock lock;
constinit Text description{};
constinit std::atomic<bool> has_started{false};

Text latest_description() {
  const std::lock_guard held(lock);
  return description;
}

}  // namespace

void describe_provocation(std::string_view lines) noexcept {
  has_started = true;
  const std::lock_guard held(lock);
  description[lines.copy(description.data(), description.size() - 1)] = '\0';
}

bool is_provoked() noexcept { return has_started; }

bool is_caused_by_provoking(std::string_view rule) noexcept {
  return has_started && (rule == rule_named("stray-context").id || rule == rule_named("cuda-after-fork").id ||
                         rule == rule_named("idle-gpu").id);
}

Finding with_provocation(Finding finding) {
  // Where each test made its tensor says nothing about a missing guard, and would cost a suppression for each.
  if (has_started && finding.rule == rule_named("foreign-pointer").id && finding.culprit &&
      finding.culprit->device == "cuda:1")
    finding.culprit->origin = {};
  const Text text = latest_description();
  for (const auto line : std::views::split(std::string_view(text.data()), '\n'))
    finding.details.emplace_back(line.begin(), line.end());
  return finding;
}

}  // namespace devguard
