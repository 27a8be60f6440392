// NCCL between processes.
#include <gtest/gtest.h>
#include <nccl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <functional>
#include <string>

#include "tests/simulator_libraries/device.h"

namespace {

using Ints = std::vector<int>;

constexpr int kWrongValue = 100;
constexpr int kKilled = 128 + SIGKILL;
constexpr unsigned kHangLimitSeconds = 120;

// Forks a process for each entry of CUDA_VISIBLE_DEVICES, and returns their exit statuses: the result of joining if
// that failed, or else what `body` returned.
Ints run_ranks(const std::vector<std::string>& visible_devices, const std::function<int(int, ncclComm_t)>& body,
               const std::vector<std::string>& host_ids = {}) {
  ncclUniqueId id;
  EXPECT_EQ(ncclGetUniqueId(&id), ncclSuccess);
  const int ranks = static_cast<int>(visible_devices.size());
  Ints children;
  for (int rank = 0; rank < ranks; ++rank) {
    children.push_back(fork());
    if (children.back() != 0) continue;
    alarm(kHangLimitSeconds);
    // Each call then gives its operation's result, however late a peer is.
    setenv("DEVGUARD_SIM_PATIENCE_MS", "1000000", 1);
    setenv("CUDA_VISIBLE_DEVICES", visible_devices[rank].c_str(), 1);
    if (!host_ids.empty()) setenv("NCCL_HOSTID", host_ids[rank].c_str(), 1);
    use_device(0);
    ncclComm_t comm = nullptr;
    const ncclResult_t joined = ncclCommInitRank(&comm, ranks, id, rank);
    _exit(joined == ncclSuccess ? body(rank, comm) : joined);
  }
  Ints statuses;
  for (const pid_t child : children) {
    int status = 0;
    waitpid(child, &status, 0);
    statuses.push_back(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
  }
  return statuses;
}

int barrier(int, ncclComm_t comm) {
  int* word = upload(Ints{0});
  return ncclAllReduce(word, word, 1, ncclInt, ncclSum, comm, nullptr);
}

TEST(NcclProcesses, EightRanksReduceMoreThanASocketHolds) {
  const auto body = [](int rank, ncclComm_t comm) -> int {
    const size_t count = 1'000'003;
    int* data = upload(Ints(count, rank));
    const ncclResult_t result = ncclAllReduce(data, data, count, ncclInt, ncclSum, comm, nullptr);
    return result == ncclSuccess && download(data, count) != Ints(count, 28) ? kWrongValue : int{result};
  };
  EXPECT_EQ(run_ranks({"0", "1", "2", "3", "4", "5", "6", "7"}, body), Ints(kDevices, ncclSuccess));
}

TEST(NcclProcesses, OneGpuUnderTwoRanksIsInvalidUsage) {
  EXPECT_EQ(run_ranks({"1", "0", "1,0"}, barrier), Ints(3, ncclInvalidUsage));
  EXPECT_EQ(run_ranks({"1", "0,1"}, barrier), Ints(2, ncclSuccess));
}

TEST(NcclProcesses, RanksThatClaimDifferentHostsMayShareAGpu) {
  EXPECT_EQ(run_ranks({"0", "0"}, barrier, {"a", "b"}), Ints(2, ncclSuccess));
  EXPECT_EQ(run_ranks({"0", "0"}, barrier, {"a", "a"}), Ints(2, ncclInvalidUsage));
}

TEST(NcclProcesses, WhatARankSentBeforeItExitedStillArrives) {
  const auto body = [](int rank, ncclComm_t comm) -> int {
    int* data = upload(Ints{rank == 0 ? 42 : 0});
    if (rank == 0) return ncclSend(data, 1, ncclInt, 1, comm, nullptr);
    usleep(50'000);
    const ncclResult_t result = ncclRecv(data, 1, ncclInt, 0, comm, nullptr);
    return *data == 42 ? int{result} : kWrongValue;
  };
  EXPECT_EQ(run_ranks({"0", "1"}, body), Ints(2, ncclSuccess));
}

TEST(NcclProcesses, AKilledRankFailsTheOthersEvenIfItsForkedWorkerLivesOn) {
  int worker_lifeline[2];
  ASSERT_EQ(pipe(worker_lifeline), 0);
  const auto body = [&](int rank, ncclComm_t comm) -> int {
    if (rank != 1) return barrier(rank, comm);
    if (fork() == 0) {
      close(worker_lifeline[1]);
      char nothing = 0;
      _exit(static_cast<int>(read(worker_lifeline[0], &nothing, 1)));
    }
    return raise(SIGKILL);
  };
  EXPECT_EQ(run_ranks({"0", "1", "2"}, body), (Ints{ncclRemoteError, kKilled, ncclRemoteError}));
  close(worker_lifeline[0]);
  close(worker_lifeline[1]);
}

}  // namespace
