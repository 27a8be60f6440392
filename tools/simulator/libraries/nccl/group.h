// Runs NCCL calls, alone or as a group.
#pragma once

#include <functional>

#include "tools/simulator/libraries/nccl/communicator.h"

namespace devguard::sim::nccl {

// A group runs each stage for all its calls before the next, and a stage only waits for what earlier stages sent.
// So one thread can play many ranks, and the order of the calls in a group does not matter.
enum class Stage { kSend, kReceive, kCollect };

struct Call {
  std::function<ncclResult_t(Stage)> run;
  // If this is being captured, the call runs when the graph is launched.
  CUstream stream = nullptr;
  ncclComm* communicator = nullptr;  // Only of an operation.
};

// Runs the call, or keeps it for the end of the thread's open group.
ncclResult_t submit(Call call);

// Fails a call before it is submitted, and with it the open group.
ncclResult_t reject(ncclResult_t result, const std::string& explanation);

inline bool is_usable(const ncclComm* comm) { return comm != nullptr && !comm->destroyed; }
inline ncclResult_t reject_communicator() {
  return reject(ncclInvalidArgument, "The communicator is null or destroyed");
}

}  // namespace devguard::sim::nccl
