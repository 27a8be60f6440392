// Read-only questions to the CUDA driver. None creates a context, initializes CUDA, waits, enqueues work, disturbs
// a capture or touches the runtime's last error. Each gives nothing when the driver is absent, too old, or declines to
// answer.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "shim/api/structs.h"

namespace devguard::driver {

using Uuid = std::array<unsigned char, 16>;

struct PointerFacts {
  int memory_type = 0;  // 0 for memory that CUDA does not know.
  int device = -1;
  bool managed = false;
};

struct ParameterPlace {
  std::size_t offset = 0;
  std::size_t size = 0;
};

// Zero if there is none.
Word current_context();
std::optional<int> current_device();

// Only for a stream that was just made: asking about one that is capturing can ruin the capture.
std::optional<int> device_of_new_stream(Word stream);

std::optional<int> device_count();
std::optional<Uuid> uuid_of(int device);
std::optional<std::size_t> total_memory(int device);
bool has_primary_context(int device);
std::optional<bool> reads_pageable_memory(int device);

std::optional<PointerFacts> facts_about(Word address);
std::optional<bool> current_context_reaches(Word address);
std::optional<bool> pool_grants_access(Word address, int device);
std::optional<bool> mapping_grants_access(Word address, int device);
std::optional<cuda::Location> location_of_physical_memory(Word handle);

// `is_kernel` tells a CUkernel from a CUfunction.
bool knows_parameter_places();
std::optional<std::vector<ParameterPlace>> parameter_places(Word function, bool is_kernel);
const char* name_of(Word function, bool is_kernel);

std::optional<std::size_t> node_count(Word graph);

// What cuGetProcAddress gives, or null.
void* look_up(const char* name, int version, Word flags);

// After a module was unloaded, which may have been the driver.
void forget_functions() noexcept;

}  // namespace devguard::driver
