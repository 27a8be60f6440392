// Writes the history of collectives beside the log: at the end, and whenever the calls stop for a while.
//
// A rank that hangs is killed without warning, so a thread of the shim's looks for such pauses. While the job keeps
// calling NCCL, nothing is written.
#pragma once

namespace devguard {

// Starts that thread, which ends with the last communicator.
void watch_collectives();

// These run the symbolizer, so they are not for a signal handler.
void log_collectives();
void log_final_collectives();

// This one is. The thread then writes, pause or not.
void ask_for_collectives() noexcept;

void forget_parent_collectives() noexcept;

}  // namespace devguard
