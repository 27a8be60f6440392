// Keeps account of the values that kernels would have computed. See common/private_api.h for rehearsals.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "tools/simulator/driver/base/api.h"
#include "tools/simulator/driver/base/rehearsal.h"

namespace devguard::sim {

// A kernel or library function, by the name that users see. Never destroyed.
struct Computation {
  std::string name;
  std::atomic<bool> logged = false;
};

Computation& computation_named(const std::string& name);

// Whether `leave_uncomputed` has any use for a computation's arguments.
bool arguments_are_wanted();

// Call when values leave the simulator's sight.
void note_read();

// Call for a copy from a device to the host. True if the host must get zeros.
bool read_back_is_rehearsed();

// With no values, a model's weights are never read, and would only fill the host's memory. Small jobs keep theirs.
bool is_spared(size_t bytes);

// A computation has run. `words` are the arguments through which it may have written.
void leave_uncomputed(Computation& computation, std::span<const CUdeviceptr> words);

}  // namespace devguard::sim
