// Under --only-rank, the other ranks are imagined: each is taken to hold what this one does.
#pragma once

#include "tools/simulator/libraries/nccl/operation.h"

namespace devguard::sim::nccl {

bool imagines_other_ranks();

// One that has joined already.
ncclComm* imagine_communicator(int rank, int ranks, int device, bool blocking);

// Who else chose the colour is not known, so the child's operations move no data.
ncclComm* imagine_split(const ncclComm& parent, int key, bool blocking);

void run_with_imagined_ranks(const Operation& operation);

}  // namespace devguard::sim::nccl
