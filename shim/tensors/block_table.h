// What is known about the memory of each live tensor, on the CPU and on GPUs.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "shim/tensors/peak.h"

namespace devguard::pytorch {

// A GPU's index, or kCpu.
using DeviceIndex = std::int8_t;
inline constexpr DeviceIndex kCpu = -1;

// The first bytes of the storages of an operator's first two tensors. 0 stands for none.
using Inputs = std::array<std::uintptr_t, 2>;

enum class Lineage : std::uint8_t {
  kDerives,  // It is where its inputs are, and carries on their history.
  kFollows,  // Its history starts here. If the first input is on its device, that is why it is there.
};

struct Making {
  Stack origin;
  Inputs inputs{};
  Lineage lineage = Lineage::kDerives;
};

struct Block {
  std::size_t size;
  DeviceIndex device;
  Stack origin;
  python::StackId first_origin;     // Of the first tensor on this device that this one derives from.
  python::StackId followed_origin;  // The first origin of the tensor whose device that one took, at any remove.
  python::StackId moved_at;         // Where it was last asked to move.
  std::uint32_t sequence;           // Counts the process's blocks, and stops at its greatest value.

  // No allocator of PyTorch's has reported it. Its size is unknown, and nothing says when it is freed.
  [[nodiscard]] bool is_borrowed() const { return size == 0; }
};

void add_block(std::uintptr_t base, std::size_t size, DeviceIndex device, const Making& making) noexcept;
void add_borrowed_block(std::uintptr_t base, const Making& making) noexcept;
void remove_block(std::uintptr_t base) noexcept;
void note_move(std::uintptr_t base, python::StackId stack) noexcept;

// A call takes these two tensors together, or hands the first, if it is alone, to NumPy.
void note_use_on_cpu(Inputs inputs) noexcept;

std::optional<Block> block_at(std::uintptr_t base) noexcept;

// Of the tensors on a GPU, up to now.
Peak peak_on(DeviceIndex device);

// Whether NumPy, or a tensor on the CPU from another line, has met one that goes back to this stack.
bool is_used_on_cpu(python::StackId first_origin) noexcept;

}  // namespace devguard::pytorch
