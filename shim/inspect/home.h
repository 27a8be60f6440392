// When a call has its things on two GPUs: which of them its code belongs on. Advice then gathers everything there.
#pragma once

#include <vector>

#include "shim/inspect/addresses.h"

namespace devguard {

struct Buffer {
  AddressArgument argument;
  Whereabouts memory;
};

struct Home {
  Owner device;
  std::vector<Buffer> strays;    // The call's buffers that are on the other GPU.
  bool has_buffers = false;      // Whether any is at home already.
  bool was_chosen_late = false;  // The program chose this GPU, but only after it had allocated all of the strays.
};

// `here` runs the call, or is current, and the culprit is `there`. A buffer that an earlier finding has given one of
// the two as its home decides, so that the findings of a process agree.
Home choose_home(const Call& call, Owner here, Owner there, const AddressArgument& culprit = {});

}  // namespace devguard
