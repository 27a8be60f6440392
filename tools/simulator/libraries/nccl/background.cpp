#include "tools/simulator/libraries/nccl/background.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "tools/simulator/common/driver_api.h"
#include "tools/simulator/common/machine.h"

namespace devguard::sim::nccl {
namespace {

using namespace std::chrono_literals;

constexpr int kForEver = -1;
constexpr int kFirstPatienceMs = 1000;
constexpr int kLeastPatienceMs = 15;
constexpr int kGraceMs = 10'000;
constexpr auto kHang = 15s;
constexpr auto kHangAfterPeersEnd = 4s;

// NCCL may block there too, which is why one thread must put the calls of several ranks into a group.
bool is_all_in_this_process(const ncclComm& comm) {
  return comm.joined && std::ranges::count(comm.members, this_process(), &Member::process) == std::ssize(comm.members);
}

// A job that counts on the call's early return would lose the whole wait each time, so the wait shrinks.
int patience_ms(const ncclComm& comm) {
  const uint64_t usual = std::max(kFirstPatienceMs >> 2 * comm.late_calls.load(), kLeastPatienceMs);
  return static_cast<int>(number_from_environment("DEVGUARD_SIM_PATIENCE_MS", usual));
}

void let_work_end_at_exit() {
  static const pid_t owner = getpid();
  const auto wait = [](int status, void*) {
    if (status == 0 && getpid() == owner) drain_briefly(nullptr);
  };
  [[maybe_unused]] static const int registered = on_exit(wait, nullptr);
}

}  // namespace

ncclResult_t run_in_background(const std::vector<Call>& calls, std::function<ncclResult_t()> body) {
  std::vector<DevguardSimOperation> operations;
  operations.reserve(calls.size());
  for (const Call& call : calls) operations.push_back({call.stream, call.communicator, call.communicator->device});
  const uint64_t ticket = DRIVER(devguard_sim_open_work)(operations.data(), operations.size());
  const auto result = std::make_shared<std::atomic<ncclResult_t>>(ncclSuccess);
  const auto run = [ticket, result, body = std::move(body)] {
    DRIVER(devguard_sim_await_turn)(ticket, kForEver);
    *result = body();
    DRIVER(devguard_sim_close_work)(ticket);
  };
  ncclComm& comm = *calls.front().communicator;
  const bool is_next = DRIVER(devguard_sim_await_turn)(ticket, 0) != 0;
  if (is_next && is_all_in_this_process(comm)) {
    run();
    return *result;
  }
  start_background_thread(run);
  if (DRIVER(devguard_sim_await_work)(ticket, is_next ? patience_ms(comm) : 0) != 0) return *result;
  for (const Call& call : calls) call.communicator->has_late_call = true;
  if (is_next) comm.late_calls = std::min(comm.late_calls + 1, 8);
  let_work_end_at_exit();
  return ncclSuccess;
}

void drain(const ncclComm* comm) { DRIVER(devguard_sim_await_communicator)(comm, kForEver); }

void drain_briefly(const ncclComm* comm) {
  if (comm == nullptr || comm->has_late_call) DRIVER(devguard_sim_await_communicator)(comm, kGraceMs);
}

void hang_as_a_gpu_would(ProcessId peer, const std::atomic<bool>& cancelled) {
  if (number_from_environment("DEVGUARD_SIM_EXPECTS_SHIM", 0) == 0) return;
  const auto now = std::chrono::steady_clock::now;
  for (auto end = now() + kHang; now() < end && !cancelled; std::this_thread::sleep_for(20ms)) {
    if (is_gone(peer)) end = std::min(end, now() + kHangAfterPeersEnd);
  }
}

}  // namespace devguard::sim::nccl
