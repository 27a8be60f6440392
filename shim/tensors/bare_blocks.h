// The GPU blocks of a settled process that have no record: one word each, so that their memory is still known to be
// live.
//
// Only the allocator's reports change it, and those of one GPU come under its lock. Any thread may read it.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace devguard::pytorch {

class BareBlocks {
 public:
  // A size of 0 says that the block was freed.
  struct Change {
    std::uintptr_t base;
    std::size_t size;
  };

  static bool fits(Change change) {
    return (change.base | change.size) % kUnit == 0 && change.base / kUnit >> kBaseBits == 0 &&
           change.size / kUnit >> kSizeBits == 0;
  }

  // A slot is seldom in the cache, so each change waits for the next one while its slot is fetched. `pass_on` gets the
  // new blocks whose slot is taken, and the freed ones that were not here.
  template <class PassOn>
  void post(Change change, PassOn pass_on) noexcept {
    if (const Change waiting = unpack(waiting_.load(std::memory_order_relaxed)); waiting.base != 0) {
      Slot& slot = slot_of(waiting.base);
      const bool is_added = waiting.size != 0;
      if (unpack(slot.load(std::memory_order_relaxed)).base == (is_added ? 0 : waiting.base)) [[likely]] {
        slot.store(is_added ? pack(waiting) : 0, std::memory_order_relaxed);
      } else {
        pass_on(waiting);
      }
    }
    __builtin_prefetch(&slot_of(change.base), 1);
    waiting_.store(pack(change), std::memory_order_release);
  }

  // It may be about a block that has a record.
  [[nodiscard]] Change waiting() const noexcept { return unpack(waiting_.load(std::memory_order_acquire)); }

  // Without the change that is waiting.
  [[nodiscard]] std::optional<Change> around(std::uintptr_t address) const noexcept {
    for (const Slot& slot : slots_) {
      if (const Change block = unpack(slot.load(std::memory_order_relaxed)); address - block.base < block.size)
        return block;
    }
    return std::nullopt;
  }

  template <class Take>
  void take_each(Take take) noexcept {
    for (Slot& slot : slots_) {
      if (slot.load(std::memory_order_relaxed) != 0) take(unpack(slot.exchange(0)));
    }
  }

 private:
  using Slot = std::atomic<std::uint64_t>;

  static constexpr std::size_t kUnit = 512;  // The caching allocator rounds to this.
  static constexpr int kBaseBits = 39, kSizeBits = 25, kSlotBits = 13;

  static std::uint64_t pack(Change change) { return change.base / kUnit << kSizeBits | change.size / kUnit; }
  static Change unpack(std::uint64_t word) {
    return {(word >> kSizeBits) * kUnit, word % (std::uint64_t{1} << kSizeBits) * kUnit};
  }
  Slot& slot_of(std::uintptr_t base) { return slots_[base / kUnit * 0x9e3779b97f4a7c15 >> (64 - kSlotBits)]; }

  Slot waiting_{0};
  std::array<Slot, 1 << kSlotBits> slots_{};
};

}  // namespace devguard::pytorch
