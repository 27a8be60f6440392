#include "shim/pytorch/settling.h"

#include <atomic>
#include <bit>

#include "shim/base/hot_data.h"
#include "shim/base/options.h"
#include "shim/python/frames.h"
#include "shim/state/process_state.h"
#include "shim/tensors/block_table.h"

namespace devguard::pytorch {
namespace {

// A short job gains nothing, and keeps every origin.
constexpr int kQuietLooks = 4;

DEVGUARD_HOT_DATA constinit std::atomic<std::size_t> g_most_allocated{0};
constinit std::atomic<std::size_t> g_stacks{0}, g_unsettlings{0};
constinit std::atomic<int> g_quiet_looks{0};

}  // namespace

[[gnu::noinline]] void look_whether_settled() noexcept {
  const std::size_t stacks = python::count_of_stacks();
  if (g_stacks.exchange(stacks) != stacks) unsettle();
  const std::size_t unsettlings = count_of_unsettlings();
  if (g_unsettlings.exchange(unsettlings) != unsettlings) g_quiet_looks = 0;
  if (g_quiet_looks++ != kQuietLooks || options().races || options().no_shortcuts || g_most_allocated == 0) return;
  const DeviceSet opened = process_state.opened.load();
  if (std::has_single_bit(opened)) settle_on(static_cast<DeviceIndex>(std::countr_zero(opened)), unsettlings);
}

void unsettle_if_code_is_new() noexcept {
  if (is_settled() && python::count_of_stacks() != g_stacks.load(std::memory_order_relaxed)) unsettle();
}

void unsettle_at_new_peak(std::size_t allocated) noexcept {
  if (allocated <= g_most_allocated.load(std::memory_order_relaxed)) [[likely]]
    return;
  g_most_allocated.store(allocated, std::memory_order_relaxed);
  unsettle();
}

}  // namespace devguard::pytorch
