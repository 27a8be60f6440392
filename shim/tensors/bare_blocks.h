// The GPU blocks of a settled process that have no record: one word each, so that their memory is still known to be
// live.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

namespace devguard::pytorch {

class BareBlocks {
 public:
  // False if it does not fit a word, or its place is taken.
  bool add(std::uintptr_t base, std::size_t size) noexcept {
    if ((base | size) % kUnit != 0 || base / kUnit >> kBaseBits != 0 || size / kUnit >> kSizeBits != 0) return false;
    std::uint64_t free = 0;
    return slot_of(base).compare_exchange_strong(free, base / kUnit << kSizeBits | size / kUnit);
  }

  // Whether it was here.
  bool remove(std::uintptr_t base) noexcept {
    std::atomic<std::uint64_t>& slot = slot_of(base);
    std::uint64_t word = slot.load(std::memory_order_relaxed);
    return base_in(word) == base && slot.compare_exchange_strong(word, 0);
  }

  template <class Take>
  void take_each(Take take) noexcept {
    for (std::atomic<std::uint64_t>& slot : slots_) {
      if (const std::uint64_t word = slot.load() != 0 ? slot.exchange(0) : 0)
        take(base_in(word), word % (std::uint64_t{1} << kSizeBits) * kUnit);
    }
  }

 private:
  static constexpr std::size_t kUnit = 512;  // The caching allocator rounds to this.
  static constexpr int kBaseBits = 39, kSizeBits = 25, kSlotBits = 13;

  static std::uintptr_t base_in(std::uint64_t word) { return (word >> kSizeBits) * kUnit; }
  std::atomic<std::uint64_t>& slot_of(std::uintptr_t base) {
    return slots_[base / kUnit * 0x9e3779b97f4a7c15 >> (64 - kSlotBits)];
  }

  std::array<std::atomic<std::uint64_t>, 1 << kSlotBits> slots_{};
};

}  // namespace devguard::pytorch
