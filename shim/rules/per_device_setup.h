// What the hooks need of per-device-setup.
#pragma once

#include "shim/api/call.h"

namespace devguard {

// Whether the call sets an attribute that no rule reads, or one that this thread has just set alike in this context.
bool is_routine_setting(const Call& call) noexcept;

}  // namespace devguard
