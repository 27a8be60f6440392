#pragma once

#include "tools/simulator/driver/streams/graphs.h"

namespace devguard::sim {

struct Kernel;

int dynamic_shared_limit(const Kernel& kernel, int device);

// Validates a graph node's parameters, and returns what it does.
Work kernel_work(const CUDA_KERNEL_NODE_PARAMS& launch);

// A kernel node's parameters. The arguments are the node's own, and last until it is changed or destroyed.
CUDA_KERNEL_NODE_PARAMS launch_of(const Work& work);

}  // namespace devguard::sim
