// Calls that make a GPU work: launches, library calls and collectives, and the graph captures around them.
#pragma once

#include "shim/api/call.h"

namespace devguard {

void before_launch(Call& call);
void after_launch(Call& call);  // For a launch that succeeded with its arguments not yet checked.
void before_graph_launch(Call& call);
void before_compute(Call& call);
void before_collective(Call& call);

void begin_capture(const Call& call);
void end_capture(const Call& call);
// In the relaxed mode any thread may end a capture, so the one that began it looks before each call.
void forget_ended_capture(ThreadState& thread);

}  // namespace devguard
