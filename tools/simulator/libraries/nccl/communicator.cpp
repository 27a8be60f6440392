#include "tools/simulator/libraries/nccl/communicator.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <utility>

#include "tools/simulator/common/driver_api.h"
#include "tools/simulator/libraries/nccl/background.h"

namespace devguard::sim::nccl {
namespace {

constexpr int kHost = -1;

struct Announcement {
  int rank;
  int ranks;
  Member member;
  // Where the answer goes. The rank will not do, because two callers may claim the same one.
  uint64_t reply_channel;
};

std::atomic<const char*> last_explanation = "";

Announcement next_announcement(uint64_t channel) {
  const std::atomic<bool> never = false;
  Announcement announcement{};
  if (const auto message = receive(kAnyProcess, {channel, kHost, kHost, Lane::kJoin}, never)) {
    std::memcpy(&announcement, message->bytes.get(), std::min(message->size, sizeof announcement));
  }
  return announcement;
}

void send_roster(const Announcement& to, const std::vector<Member>& members) {
  send(to.member.process, {to.reply_channel, kHost, to.rank, Lane::kRoster}, 0, members.data(),
       members.size() * sizeof(Member));
}

// Collects the announcements and answers each with the list of members, or with an empty one if they disagree.
void collect_members(uint64_t channel) {
  std::multimap<int, Announcement> arrived;
  int ranks = 0;
  bool consistent = true;
  do {
    const Announcement announcement = next_announcement(channel);
    if (arrived.empty()) ranks = announcement.ranks;
    consistent = ranks == announcement.ranks && !arrived.contains(announcement.rank);
    arrived.emplace(announcement.rank, announcement);
  } while (consistent && std::ssize(arrived) < ranks);

  std::vector<Member> members;
  for (const auto& [rank, announcement] : arrived) {
    if (consistent) members.push_back(announcement.member);
  }
  // Our own ranks hear last: once they have, this process may exit.
  for (const bool ours : {false, true}) {
    for (const auto& [rank, announcement] : arrived) {
      if ((announcement.member.process == this_process()) == ours) send_roster(announcement, members);
    }
  }
  if (consistent) return;
  // Nobody knows how many more will come, and none of them should wait.
  for (;;) send_roster(next_announcement(channel), {});
}

bool match(uint64_t one, uint64_t other) {
  const bool has_plain_bytes = (one & kTypeBits) == 0 || (other & kTypeBits) == 0;
  return has_plain_bytes ? (one | kTypeBits) == (other | kTypeBits) : one == other;
}

bool ranks_may_share_a_gpu() {
  const char* setting = std::getenv("NCCL_MULTI_RANK_GPU_ENABLE");
  return setting != nullptr && std::strcmp(setting, "1") == 0;
}

size_t host_id() {
  const char* setting = std::getenv("NCCL_HOSTID");
  return setting != nullptr ? std::hash<std::string_view>()(setting) : 0;
}

}  // namespace

ncclResult_t fail(ncclResult_t result, const std::string& explanation) {
  // Earlier texts are kept, because another thread may still be reading one.
  last_explanation = strdup(explanation.c_str());
  return result;
}

const char* last_error() { return last_explanation; }

ncclResult_t host_rendezvous(Invitation& invitation) {
  invitation = {random_id(), this_process()};
  if (invitation.host == kAnyProcess) return fail(ncclSystemError, "The simulator cannot open a Unix socket");
  start_background_thread([channel = invitation.channel] { collect_members(channel); });
  return ncclSuccess;
}

}  // namespace devguard::sim::nccl

namespace nccl = devguard::sim::nccl;

nccl::Label ncclComm::roster_label() const { return {reply_channel_, nccl::kHost, rank, Lane::kRoster}; }

ncclResult_t ncclComm::announce(nccl::ProcessId host_process) {
  host_ = host_process;
  nccl::Announcement announcement{rank, ranks, {nccl::this_process(), nccl::host_id(), {}}, reply_channel_};
  DRIVER(devguard_sim_reveal_pages)();
  if (DRIVER(cuDeviceGetUuid)(&announcement.member.gpu, device) != CUDA_SUCCESS) {
    return leave(ncclUnhandledCudaError, "Cuda failure 'invalid device ordinal'");
  }
  if (!nccl::send(host_, {channel, nccl::kHost, nccl::kHost, Lane::kJoin}, 0, &announcement, sizeof announcement)) {
    return leave(ncclSystemError, "The process that made the unique id is gone, or on another machine");
  }
  return ncclSuccess;
}

// NVIDIA's NCCL maps a buffer of each peer's into the rank, which changes what an interposer has to look at.
static void map_a_peer(CUdevice device) {
  constexpr size_t kBytes = 2 << 20;
  static std::atomic<bool> has_mapped;
  int count = 0, can_reach = 0;
  DRIVER(cuDeviceGetCount)(&count);
  const CUdevice peer = (device + 1) % std::max(count, 1);
  if (peer != device) DRIVER(cuDeviceCanAccessPeer)(&can_reach, device, peer);
  if (can_reach == 0 || has_mapped.exchange(true)) return;
  CUmemAllocationProp on_peer{};
  on_peer.type = CU_MEM_ALLOCATION_TYPE_PINNED;
  on_peer.location = {CU_MEM_LOCATION_TYPE_DEVICE, peer};
  const CUmemAccessDesc from_here{{CU_MEM_LOCATION_TYPE_DEVICE, device}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CUmemGenericAllocationHandle memory = 0;
  CUdeviceptr address = 0;
  if (DRIVER(cuMemCreate)(&memory, kBytes, &on_peer, 0) == CUDA_SUCCESS &&
      DRIVER(cuMemAddressReserve)(&address, kBytes, 0, 0, 0) == CUDA_SUCCESS &&
      DRIVER(cuMemMap)(address, kBytes, 0, memory, 0) == CUDA_SUCCESS)
    DRIVER(cuMemSetAccess)(address, kBytes, &from_here, 1);
}

ncclResult_t ncclComm::await_members() {
  if (joined) return failure_;
  const std::lock_guard lock(joining_);
  if (joined || left_) return failure_;
  const auto roster = nccl::receive(host_, roster_label(), left_);
  if (!roster) return leave(ncclRemoteError, "The process that made the unique id exited before all ranks had joined");
  if (roster->size != ranks * sizeof(Member)) {
    return leave(ncclInvalidUsage, "Two ranks have the same number, or disagree on how many ranks there are");
  }
  members.resize(ranks);
  std::memcpy(members.data(), roster->bytes.get(), roster->size);
  const ncclResult_t result = check_distinct_gpus();
  if (result == ncclSuccess && ranks > 1) map_a_peer(device);
  joined = true;
  return result;
}

ncclResult_t ncclComm::check_distinct_gpus() {
  if (nccl::ranks_may_share_a_gpu()) return ncclSuccess;
  // Every rank fails, not only the two, because the others would wait for them.
  for (int first = 0; first < ranks; ++first) {
    for (int second = first + 1; second < ranks; ++second) {
      if (members[first].host_id != members[second].host_id) continue;
      if (std::memcmp(&members[first].gpu, &members[second].gpu, sizeof(CUuuid)) != 0) continue;
      return leave(ncclInvalidUsage, "Duplicate GPU detected : rank " + std::to_string(first) + " and rank " +
                                         std::to_string(second) + " both on one CUDA device");
    }
  }
  return ncclSuccess;
}

void ncclComm::hand_over(ncclComm* child, ncclComm_t* destination) {
  const std::lock_guard lock(handing_over_);
  if (blocking) {
    *destination = child;
  } else {
    waiting_children_.emplace_back(child, destination);
  }
}

ncclResult_t ncclComm::poll() {
  {
    const std::lock_guard lock(handing_over_);
    for (const auto& [child, destination] : std::exchange(waiting_children_, {})) *destination = child;
  }
  return joined || left_ || nccl::is_settled(host_, roster_label()) ? await_members() : ncclInProgress;
}

ncclResult_t ncclComm::send(int peer, Lane lane, uint64_t signature, const void* bytes, size_t size) {
  if (left_) return failure_;
  if (nccl::send(members[peer].process, {channel, rank, peer, lane}, signature, bytes, size)) return ncclSuccess;
  return give_up_on(peer, ncclRemoteError, "has exited, or the buffer for it is not readable");
}

ncclResult_t ncclComm::give_up_on(int peer, ncclResult_t reason, const std::string& what_it_did) {
  nccl::hang_as_a_gpu_would(members[peer].process, left_);
  return leave(reason, "Rank " + std::to_string(peer) + ' ' + what_it_did);
}

ncclResult_t ncclComm::receive(int peer, Lane lane, uint64_t signature, Message& message) {
  auto received = nccl::receive(members[peer].process, {channel, peer, rank, lane}, left_);
  if (!received) return give_up_on(peer, ncclRemoteError, "has exited or left the communicator");
  if (!nccl::match(received->signature, signature)) {
    return give_up_on(peer, ncclInvalidUsage,
                      "called another operation than rank " + std::to_string(rank) + ", or with other arguments");
  }
  message = std::move(*received);
  return ncclSuccess;
}

ncclResult_t ncclComm::leave(ncclResult_t reason, const std::string& explanation) {
  ncclResult_t earlier = ncclSuccess;
  if (!failure_.compare_exchange_strong(earlier, reason)) return earlier;
  if (!explanation.empty()) nccl::fail(reason, explanation);
  left_ = true;
  nccl::close_mailbox(channel, rank);
  for (int peer = 0; joined && peer < std::ssize(members); ++peer) {
    if (peer != rank) nccl::send(members[peer].process, {channel, rank, peer, Lane::kFarewell}, 0, nullptr, 0);
  }
  return reason;
}
