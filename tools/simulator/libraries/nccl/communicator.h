// One rank's view of a communicator, and how ranks find each other.
#pragma once

#pragma GCC visibility push(default)
#include <nccl.h>
#pragma GCC visibility pop
#include <cuda.h>

#include <atomic>
#include <cstring>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "tools/simulator/libraries/nccl/post_office.h"

namespace devguard::sim::nccl {

struct Member {
  ProcessId process;
  size_t host_id;  // A hash of NCCL_HOSTID. NCCL takes ranks that differ in it to be on different machines.
  CUuuid gpu;
};

// What an ncclUniqueId holds.
struct Invitation {
  uint64_t channel;
  // The process that made the id, which collects the ranks.
  ProcessId host;
};

// A signature's lowest byte stands for the type. Data that is only moved may pass for bytes, which 0 stands for.
constexpr uint64_t kTypeBits = 0xff;

// The scalar of ncclRedOpCreatePreMulSum.
struct Premultiplier {
  ncclDataType_t type;
  const void* on_device;
  uint64_t immediate;
};

// Keeps the text for ncclGetLastError, and returns `result`.
ncclResult_t fail(ncclResult_t result, const std::string& explanation);
const char* last_error();

ncclResult_t host_rendezvous(Invitation& invitation);

}  // namespace devguard::sim::nccl

// Never freed, so that an abort from another thread cannot pull it away from under a waiting rank.
struct ncclComm {
  using Lane = devguard::sim::nccl::Lane;
  using Member = devguard::sim::nccl::Member;
  using Message = devguard::sim::nccl::Message;

  ncclComm(uint64_t channel, int rank, int ranks, int device, bool blocking)
      : channel(channel), rank(rank), ranks(ranks), device(device), blocking(blocking) {}

  // Joining takes two steps, so that one thread can join for several ranks.
  ncclResult_t announce(devguard::sim::nccl::ProcessId host_process);
  ncclResult_t await_members();
  // The communicator's state, which is ncclInProgress while members are missing.
  ncclResult_t poll();

  // Gives the program a communicator that was split or shrunk from this one. If this one does not block, NCCL does
  // that from a thread of its own, and the program may count on it only once poll() has succeeded: so it waits for
  // that.
  void hand_over(ncclComm* child, ncclComm_t* destination);

  // A failure of either is final: the rank leaves, so that those who wait for it fail too.
  ncclResult_t send(int peer, Lane lane, uint64_t signature, const void* bytes, size_t size);
  ncclResult_t receive(int peer, Lane lane, uint64_t signature, Message& message);

  // Wakes this rank's waiting threads and tells the others. The first reason is kept.
  ncclResult_t leave(ncclResult_t reason, const std::string& explanation);

  const uint64_t channel;
  const int rank;
  const int ranks;
  const int device;
  const bool blocking;
  // Complete once `joined` is set.
  std::vector<Member> members;
  std::atomic<bool> joined = false;
  std::atomic<bool> destroyed = false;
  bool is_imagined = false;  // See imagined.h. It has no members.
  bool has_unknown_size = false;
  // Whether a call returned before its operation had ended, and how many had first waited in vain.
  std::atomic<bool> has_late_call = false;
  std::atomic<int> late_calls = 0;
  // How many communicators were split from this one.
  uint64_t splits = 0;
  // How often it was shrunk to each set of ranks.
  std::map<uint64_t, uint64_t> shrinks;
  std::vector<devguard::sim::nccl::Premultiplier> premultipliers;

 private:
  devguard::sim::nccl::Label roster_label() const;
  ncclResult_t check_distinct_gpus();
  ncclResult_t give_up_on(int peer, ncclResult_t reason, const std::string& what_it_did);

  devguard::sim::nccl::ProcessId host_ = devguard::sim::nccl::kAnyProcess;
  const uint64_t reply_channel_ = devguard::sim::nccl::random_id();
  std::mutex joining_;
  std::mutex handing_over_;
  std::vector<std::pair<ncclComm*, ncclComm_t*>> waiting_children_;
  std::atomic<ncclResult_t> failure_ = ncclSuccess;
  std::atomic<bool> left_ = false;
};
