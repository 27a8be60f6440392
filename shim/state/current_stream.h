#pragma once

#include <optional>

#include "shim/api/call.h"
#include "shim/state/owner.h"

namespace devguard {

// The calling thread's current stream in PyTorch. Ask only about a device on which it has a tensor, so that its streams
// exist already. Nothing if this PyTorch cannot be asked.
std::optional<Word> pytorchs_current_stream(Owner device) noexcept;

}  // namespace devguard
