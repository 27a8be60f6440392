// Decides when a process has settled: it repeats the same code on one GPU, within memory that it has needed before.
#pragma once

#include <cstddef>

namespace devguard::pytorch {

// Called after every few thousand of PyTorch's calls. Needs the GIL.
[[gnu::cold]] void look_whether_settled() noexcept;

// For after a stack was captured. New code may hold a bug, so all that it makes is recorded.
void unsettle_if_code_is_new() noexcept;

// Takes the bytes that a GPU's tensors hold after an allocation. A new peak is recorded in full, with its holders.
void unsettle_at_new_peak(std::size_t allocated) noexcept;

}  // namespace devguard::pytorch
