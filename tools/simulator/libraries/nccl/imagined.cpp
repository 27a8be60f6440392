#include "tools/simulator/libraries/nccl/imagined.h"

#include <algorithm>

#include "tools/simulator/common/driver_api.h"
#include "tools/simulator/common/machine.h"
#include "tools/simulator/libraries/nccl/reduction.h"

namespace devguard::sim::nccl {
namespace {

// Enough for sizes, flags and the small objects that ranks exchange. Tensors have no values in such a run.
constexpr size_t kMostBytes = 1 << 20;

void reduce_copies(const Operation& operation, const std::byte* own, size_t size) {
  std::vector<Message> inputs(operation.comm->ranks);
  for (Message& input : inputs) {
    input = {0, size, std::make_unique_for_overwrite<std::byte[]>(size)};
    std::copy_n(own, size, input.bytes.get());
  }
  reduce(operation.type, operation.reduction, inputs, operation.output, operation.count);
}

}  // namespace

bool imagines_other_ranks() { return number_from_environment("DEVGUARD_SIM_ONLY_RANK", 0) != 0; }

ncclComm* imagine_communicator(int rank, int ranks, int device, bool blocking) {
  DRIVER(devguard_sim_reveal_pages)();
  auto* comm = new ncclComm(random_id(), rank, ranks, device, blocking);
  comm->is_imagined = true;
  comm->joined = true;
  return comm;
}

ncclComm* imagine_split(const ncclComm& parent, int key, bool blocking) {
  ncclComm* child = imagine_communicator(std::clamp(key, 0, parent.ranks - 1), parent.ranks, parent.device, blocking);
  child->has_unknown_size = true;
  return child;
}

void run_with_imagined_ranks(const Operation& operation) {
  const Pattern& pattern = operation.pattern;
  const ncclComm& comm = *operation.comm;
  if (!operation.involves_anyone(pattern.senders)) return;
  DRIVER(devguard_sim_leave_uncomputed)("the imagined ranks");
  const size_t size = operation.count * element_size(operation.type);
  // What only another rank holds cannot be imagined.
  if (!operation.involves_anyone(pattern.receivers) || comm.has_unknown_size || size * comm.ranks > kMostBytes) return;
  const auto* own =
      static_cast<const std::byte*>(operation.input) + (pattern.sent == Part::kBlock ? comm.rank * size : 0);
  if (pattern.reduces) return reduce_copies(operation, own, size);
  const std::vector<std::byte> copy(own, own + size);
  for (int block = 0; block < (pattern.received == Part::kBlock ? comm.ranks : 1); ++block)
    std::ranges::copy(copy, static_cast<std::byte*>(operation.output) + block * size);
}

}  // namespace devguard::sim::nccl
