// Records where each tensor's memory was made, what that call asked for, and which other tensor it comes from.
#pragma once

#include <cstddef>
#include <cstdint>

#include "shim/pytorch/running_call.h"
#include "shim/tensors/block_table.h"

namespace devguard::pytorch {

// May be called under the caching allocator's lock, so it never takes the GIL.
void record_allocation(std::uintptr_t base, std::size_t size, DeviceIndex device) noexcept;

// For what no allocator reports: a tensor that is empty, pinned or on the meta device. Takes any call's result.
void record_result(const python::Object* tensor) noexcept;

// For a NumPy array's data, or a generator. `operation` stands in if the running call is unknown.
void record_borrowed(std::uintptr_t address, const char* operation) noexcept;

// The running call moves this storage, or would if it were elsewhere. Gives where.
python::StackId record_move(std::uintptr_t storage, const RunningCall& call) noexcept;

// Starts recording where generators are made. Needs the GIL.
void watch_generators() noexcept;

// Keeps the calling stack if it is that of torch.set_default_device or torch.set_default_tensor_type.
void record_possible_default_change() noexcept;
python::StackId where_default_was_set() noexcept;

}  // namespace devguard::pytorch
