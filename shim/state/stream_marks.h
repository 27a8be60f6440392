// The latest group of NCCL calls that each stream and event comes after. A deadlock may run through such waits.
//
// The tables are small, and a mark that is pushed out is only a wait that goes unseen.
#pragma once

#include <atomic>

#include "shim/api/call.h"

namespace devguard::collectives {

// From the first operation on.
inline constinit std::atomic<bool> follows_streams{false};

// Tells the default streams of devices and threads apart.
Word stream_key(const Call& call, int device);

// Gives the stream's earlier mark, or 0.
std::uint64_t mark_stream(Word stream, std::uint64_t group);

// For a call that has recorded, waited for or destroyed an event, or destroyed a stream.
void follow_marks(const Call& call, int current_device);

}  // namespace devguard::collectives
