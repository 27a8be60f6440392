#include "tools/simulator/libraries/nccl/group.h"

#include <algorithm>
#include <utility>

#include "tools/simulator/common/driver_api.h"
#include "tools/simulator/libraries/nccl/background.h"
#include "tools/simulator/libraries/support/handle.h"

namespace devguard::sim::nccl {
namespace {

using Calls = std::vector<Call>;

struct Group {
  int depth = 0;
  ncclResult_t rejection = ncclSuccess;
  Calls calls;
};

// A pointer, because jobs call NCCL after their threads' destructors have run.
thread_local Group* open_group = nullptr;

ncclResult_t run_now(const Calls& calls) {
  std::vector<ncclResult_t> results(calls.size(), ncclSuccess);
  ncclResult_t first_failure = ncclSuccess;
  for (const Stage stage : {Stage::kSend, Stage::kReceive, Stage::kCollect}) {
    for (size_t index = 0; index < calls.size(); ++index) {
      if (results[index] == ncclSuccess) results[index] = calls[index].run(stage);
      if (first_failure == ncclSuccess) first_failure = results[index];
    }
  }
  return first_failure;
}

ncclResult_t drain_and_run(const Calls& calls) {
  for (const Call& call : calls) {
    if (call.communicator != nullptr) drain(call.communicator);
  }
  return run_now(calls);
}

// The calls become one node, because they may depend on each other. It lives as long as the process.
ncclResult_t capture(Calls calls) {
  for (size_t index = 1; index < calls.size(); ++index) {
    if (calls[index].stream != calls[0].stream) add_empty_node(calls[index].stream);
  }
  const auto* kept = new Calls(std::move(calls));
  const auto replay = [](void* argument) { drain_and_run(*static_cast<const Calls*>(argument)); };
  if (DRIVER(cuLaunchHostFunc)(kept->front().stream, replay, const_cast<Calls*>(kept)) == CUDA_SUCCESS) {
    return ncclSuccess;
  }
  delete kept;
  return fail(ncclUnhandledCudaError, "The stream's capture has been invalidated");
}

ncclResult_t run(Calls calls) {
  Calls immediate;
  Calls captured;
  for (Call& call : calls) (is_capturing(call.stream) ? captured : immediate).push_back(std::move(call));
  for (const Call& call : immediate) {
    if (call.communicator != nullptr) DRIVER(devguard_sim_start_collective)(call.stream, call.communicator);
  }
  const bool are_operations = !immediate.empty() && std::ranges::all_of(immediate, &Call::communicator);
  const ncclResult_t result = are_operations ? run_in_background(immediate, [immediate] { return run_now(immediate); })
                                             : drain_and_run(immediate);
  return result != ncclSuccess || captured.empty() ? result : capture(std::move(captured));
}

}  // namespace

ncclResult_t submit(Call call) {
  if (open_group == nullptr) return run({std::move(call)});
  open_group->calls.push_back(std::move(call));
  return ncclSuccess;
}

ncclResult_t reject(ncclResult_t result, const std::string& explanation) {
  if (open_group != nullptr) open_group->rejection = result;
  return fail(result, explanation);
}

}  // namespace devguard::sim::nccl

using namespace devguard::sim::nccl;

ncclResult_t ncclGroupStart() {
  if (open_group == nullptr) open_group = new Group;
  ++open_group->depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  if (open_group == nullptr) return fail(ncclInvalidUsage, "ncclGroupEnd: not in a group call.");
  if (--open_group->depth > 0) return ncclSuccess;
  const std::unique_ptr<Group> group(std::exchange(open_group, nullptr));
  return group->rejection != ncclSuccess ? group->rejection : run(std::move(group->calls));
}
