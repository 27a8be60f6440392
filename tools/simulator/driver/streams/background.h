// Work that goes on after its call has returned: an operation of NCCL's that still waits for another rank.
//
// Events and waits between streams pass it on without blocking. All other work runs when it is submitted, so its
// caller first waits for the background work before it.
#pragma once

#include "tools/simulator/driver/streams/streams.h"

namespace devguard::sim {

inline std::atomic<int> background_count = 0;

inline bool any_background_work() { return background_count.load(std::memory_order_acquire) != 0; }

// These take the lock briefly. What they give may have ended since.
Tickets background_before(CUstream stream);
Tickets background_on(int device);

void put_behind(CUstream stream, const Tickets& tickets);

// Call it without the lock, which the thread that has to make the matching call needs.
void await(const Tickets& tickets);

// Fails with "not ready".
void require_ended(const Tickets& tickets);

}  // namespace devguard::sim
