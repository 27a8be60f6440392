// Who owns each live CUDA object of this process. Hooks write it; checks see it as const.
#pragma once

#include "shim/api/entry.h"
#include "shim/base/handle_map.h"
#include "shim/state/allocation_map.h"

namespace devguard {

struct Object {
  Stack origin;
  Owner owner;
  std::uint32_t flags = 0;  // That a stream or an event was created with.
};

struct Function {
  Stack origin;
  Owner owner;  // Unknown for a CUkernel, which belongs to no context.
  std::uint32_t is_kernel = 0;
  const char* name = nullptr;  // Kept only if the driver cannot be asked for it.
};

// The numbers are cuBLASLt's, of which cuBLAS has the first two.
enum class PointerMode : std::uint32_t { kHost, kDevice, kDeviceVector, kDeviceAlphaNoBeta, kDeviceAlphaHostBeta };

struct LibraryHandle {
  Stack origin;
  Owner owner;
  PointerMode pointer_mode = PointerMode::kHost;
  Word stream = 0;
  Word workspace = 0;  // Kept only if it may be out of the owner's reach.
};

struct Communicator {
  Stack origin;
  Owner owner;
  int rank = -1;
};

struct Ledger {
  AllocationMap memory;
  HandleMap<Object> contexts;  // The ones that cuCtxCreate made, and the primary ones that were seen.
  HandleMap<Object> streams;
  HandleMap<Object> events;
  HandleMap<Function> functions;
  HandleMap<LibraryHandle> handles;  // One table, because a cuBLAS handle may serve as a cuBLASLt one.
  HandleMap<Communicator> communicators;
  HandleMap<Word> capturers;                 // By stream, the state of the thread that began its open capture.
  HandleMap<Object> made_by_new_threads;     // By native stack: where a thread that selected no device made something.
  HandleMap<Object> made_before_any_choice;  // By native stack: where any such thread allocated.

  std::array<std::atomic<DeviceSet>, kMaxDevices> peers{};  // By device, the devices that it was given access to.
  std::atomic<DeviceSet> devices_with_memory{0};
  std::atomic<int> closed_peer_mappings{0};  // Of GPUs that the process has not opened, and with no access yet.
  std::atomic<bool> has_created_contexts{false};
  std::atomic<bool> has_pinned_memory{false};
  std::atomic<bool> default_device_changed{false};   // By cudaSetValidDevices.
  std::atomic<std::uint32_t> context_generation{1};  // Changes when a context handle may have a new meaning.

  // If not, no word of a struct can be another's. The context must be known.
  [[nodiscard]] bool has_other_contexts_memory(Owner context) const {
    return (devices_with_memory.load(std::memory_order_relaxed) & ~(DeviceSet{1} << context.device)) != 0 ||
           closed_peer_mappings.load(std::memory_order_relaxed) != 0 ||
           has_created_contexts.load(std::memory_order_relaxed);
  }
};

extern constinit Ledger the_ledger;

inline const Ledger& ledger() { return the_ledger; }
inline Ledger& writable_ledger() { return the_ledger; }

// Whether CUDA allocated it as pinned host memory. Unlike managed and registered memory, that is safe to read.
inline bool is_pinned(Word address) {
  if (address == 0 || ledger().memory.is_near_device_memory(address)) return false;
  const std::optional<Allocation> allocation = ledger().memory.find(address);
  return allocation && allocation->is_pinned;
}

// Drops what dies with a context.
void forget_context(Owner context);

}  // namespace devguard
