#include "shim/report/memory_use.h"

#include <mutex>

#include "shim/output/log.h"
#include "shim/report/finding_json.h"
#include "shim/report/symbolizer.h"
#include "shim/state/driver.h"
#include "shim/state/ledger.h"
#include "shim/state/process_state.h"
#include "shim/tensors/block_table.h"

namespace devguard {
namespace {

// Held through a survey of the ledger, which is why it is no Lock: those must not nest.
constinit std::atomic<bool> is_counting{false};
constinit std::array<Peak, kMaxDevices>* peaks = nullptr;
// Asked early, since the driver may be gone at exit.
constinit std::array<std::atomic<std::size_t>, kMaxDevices> capacities{};

template <class Use>
void with_peak(int device, Use use) {
  // A thread that held it at a fork would never let go in the child, where CUDA is unusable anyway.
  if (device_bit(device) == 0 || process_state.forked_after_initializing) return;
  for (int attempt = 0; is_counting.exchange(true, std::memory_order_acquire); ++attempt) back_off(attempt);
  if (peaks == nullptr) peaks = new (std::nothrow) std::array<Peak, kMaxDevices>;
  if (peaks != nullptr) use((*peaks)[device]);
  is_counting.store(false, std::memory_order_release);
}

bool takes_room(const Allocation& allocation) {
  return allocation.kind == MemoryKind::kDevice || allocation.kind == MemoryKind::kPool ||
         allocation.kind == MemoryKind::kMapped;
}

void release(int device, std::size_t bytes) {
  const auto for_each_live = [device](auto visit) {
    writable_ledger().memory.erase_if([&](const Allocation& allocation) {
      if (takes_room(allocation) && allocation.owner.device == device) visit(allocation.origin, allocation.size);
      return false;
    });
  };
  with_peak(device, [&](Peak& peak) { peak.remove(bytes, for_each_live); });
}

}  // namespace

void count_allocation(const Allocation& allocation) {
  // The runtime's call and the driver's under it both record it.
  const int device = allocation.owner.device;
  if (!takes_room(allocation) || device_bit(device) == 0 || ledger().memory.find(allocation.base)) return;
  with_peak(device, [&](Peak& peak) { peak.add(allocation.size); });
  if (capacities[device] == 0) capacities[device] = driver::total_memory(device).value_or(0);
}

void count_release(const Allocation& allocation, std::size_t bytes) {
  if (takes_room(allocation)) release(allocation.owner.device, bytes);
}

void log_memory_use() {
  for (int device = 0; device < kMaxDevices && has_own_log(); ++device) {
    if ((process_state.opened.load() & device_bit(device)) == 0 || process_state.forked_after_initializing) continue;
    Peak peak = pytorch::peak_on(static_cast<pytorch::DeviceIndex>(device));
    std::uint64_t reserved = 0;
    with_peak(device, [&](Peak& counted) { reserved = counted.most(); });
    if (peak.most() == 0) {
      release(device, 0);
      with_peak(device, [&](Peak& counted) { std::swap(peak, counted); });
    }
    if (peak.most() < Peak::kLeastOfInterest) continue;
    Finding table;
    table.device = name_of(Owner::primary(device));
    for (const auto& [origin, bytes] : peak.holders())
      table.operands.push_back({.name = std::to_string(bytes), .origin = origin});
    JsonObject record = log_record("memory").number("peak_bytes", static_cast<std::int64_t>(peak.most()));
    // A pool's own reserve is not seen.
    record.number("reserved_bytes", static_cast<std::int64_t>(std::max(reserved, peak.most())));
    if (capacities[device] != 0) record.number("capacity_bytes", static_cast<std::int64_t>(capacities[device].load()));
    record.flag("out_of_memory", process_state.ran_out_of_memory.load());
    add_raw_finding(record, table);
    if (const auto answer = symbolize(record.text())) append_to_log(answer->record);
  }
}

}  // namespace devguard
