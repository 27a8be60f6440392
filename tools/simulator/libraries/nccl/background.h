// Runs operations on a thread of their own, so that a call need not wait for a rank that is late.
#pragma once

#include <functional>
#include <vector>

#include "tools/simulator/libraries/nccl/group.h"

namespace devguard::sim::nccl {

// Waits a while for `body`, which runs the calls, and gives its result. After that it succeeds, as a launch does on a
// GPU, and a failure shows in the communicator's state.
ncclResult_t run_in_background(const std::vector<Call>& calls, std::function<ncclResult_t()> body);

// Waits for the operations that the communicator has under way.
void drain(const ncclComm* comm);

// The same for a communicator that is being aborted, with a limit. PyTorch aborts at exit, when a peer on a GPU would
// long have got its data.
void drain_briefly(const ncclComm* comm);

// On GPUs, ranks that disagree or miss a peer hang. So does this one for a while, or until it is `cancelled`, before it
// fails: a launcher would otherwise kill the job before its ranks could be compared.
void hang_as_a_gpu_would(ProcessId peer, const std::atomic<bool>& cancelled);

}  // namespace devguard::sim::nccl
