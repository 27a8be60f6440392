// Where a thread's current device was chosen. A guard that has switched back chose nothing.
#pragma once

#include "shim/state/thread_state.h"

namespace devguard {

// Whether a device was chosen by Python's set_device. PyTorch's own guards choose one too, and put it back.
bool is_by_set_device(Stack choice);

// Takes each of the program's calls that succeeded, once the thread's `choice` is up to date.
void follow_choices(const Call& call);

// The choice that is in force at the call. Its place is unknown if the thread has made none.
DeviceChoice standing_choice(const Call& call);

}  // namespace devguard
