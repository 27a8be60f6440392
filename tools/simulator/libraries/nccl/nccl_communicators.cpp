// NCCL: making, dividing, asking and ending communicators.
#include <algorithm>
#include <numeric>

#include "tools/simulator/common/driver_api.h"
#include "tools/simulator/libraries/nccl/background.h"
#include "tools/simulator/libraries/nccl/imagined.h"
#include "tools/simulator/libraries/support/handle.h"

using namespace devguard::sim;
using namespace devguard::sim::nccl;

namespace {

constexpr uint64_t kSplitSignature = ~uint64_t{0};

bool is_valid(const ncclConfig_t* config) { return config == nullptr || config->magic == NCCL_API_MAGIC; }

ncclResult_t reject_config() {
  return reject(ncclInvalidArgument, "ncclConfig_t argument not initialized via NCCL_CONFIG_INITIALIZER");
}

bool is_blocking(const ncclConfig_t* config, bool by_default) {
  return config != nullptr ? config->blocking != 0 : by_default;
}

// Every rank derives the same channel for a child communicator, with no exchange.
uint64_t derive_channel(uint64_t channel, uint64_t salt) {
  const uint64_t words[] = {channel, salt};
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(words), sizeof words});
}

// The communicator of these ranks of `parent`, in this order.
ncclComm* make_child(const ncclComm& parent, uint64_t channel, const std::vector<int>& ranks, bool blocking) {
  const auto position = std::find(ranks.begin(), ranks.end(), parent.rank) - ranks.begin();
  auto* child =
      new ncclComm(channel, static_cast<int>(position), static_cast<int>(ranks.size()), parent.device, blocking);
  child->is_imagined = parent.is_imagined;
  child->has_unknown_size = parent.has_unknown_size;
  for (const int rank : ranks) {
    if (!parent.is_imagined) child->members.push_back(parent.members[rank]);
  }
  child->joined = true;
  return child;
}

ncclResult_t join(ncclComm_t* result, const Invitation& invitation, int rank, int ranks, int device, bool blocking) {
  auto* comm = new ncclComm(invitation.channel, rank, ranks, device, blocking);
  *result = comm;
  const ncclResult_t submitted = submit({[=](Stage stage) {
    if (stage == Stage::kSend) return comm->announce(invitation.host);
    return blocking ? comm->await_members() : ncclSuccess;
  }});
  if (blocking && submitted != ncclSuccess) *result = nullptr;
  return submitted == ncclSuccess && !blocking ? ncclInProgress : submitted;
}

struct Split {
  struct Choice {
    int color;
    int key;
  };

  ncclResult_t operator()(Stage stage) const {
    if (stage == Stage::kCollect) return ncclSuccess;
    if (stage == Stage::kSend) drain(parent);
    if (parent->is_imagined) {
      if (stage == Stage::kReceive && ours.color != NCCL_SPLIT_NOCOLOR)
        parent->hand_over(imagine_split(*parent, ours.key, blocking), child);
      return ncclSuccess;
    }
    ncclResult_t result = parent->await_members();
    std::vector<std::pair<int, int>> keys_and_ranks;
    for (int peer = 0; peer < parent->ranks && result == ncclSuccess; ++peer) {
      if (stage == Stage::kSend) {
        result = parent->send(peer, Lane::kCollective, kSplitSignature, &ours, sizeof ours);
        continue;
      }
      Message message;
      result = parent->receive(peer, Lane::kCollective, kSplitSignature, message);
      const auto* theirs = reinterpret_cast<const Choice*>(message.bytes.get());
      if (result == ncclSuccess && theirs->color == ours.color) keys_and_ranks.emplace_back(theirs->key, peer);
    }
    if (stage == Stage::kSend || result != ncclSuccess || ours.color == NCCL_SPLIT_NOCOLOR) return result;
    std::sort(keys_and_ranks.begin(), keys_and_ranks.end());
    std::vector<int> ranks;
    ranks.reserve(keys_and_ranks.size());
    for (const auto& [key, rank] : keys_and_ranks) ranks.push_back(rank);
    parent->hand_over(make_child(*parent, derive_channel(channel, ours.color), ranks, blocking), child);
    return ncclSuccess;
  }

  ncclComm* parent;
  uint64_t channel;
  Choice ours;
  bool blocking;
  ncclComm_t* child;
};

template <typename Value>
ncclResult_t answer(const ncclComm* comm, Value* output, const Value ncclComm::*field) {
  if (!is_usable(comm) || output == nullptr) return reject_communicator();
  *output = comm->*field;
  return ncclSuccess;
}

}  // namespace

ncclResult_t ncclGetVersion(int* version) {
  if (version == nullptr) return ncclInvalidArgument;
  *version = NCCL_VERSION_CODE;
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  switch (result) {
    case ncclSuccess: return "no error";
    case ncclUnhandledCudaError: return "unhandled cuda error";
    case ncclSystemError: return "unhandled system error";
    case ncclInternalError: return "internal error";
    case ncclInvalidArgument: return "invalid argument";
    case ncclInvalidUsage: return "invalid usage";
    case ncclRemoteError: return "remote process exited or there was a network error";
    case ncclInProgress: return "NCCL operation in progress";
    default: return "unknown result code";
  }
}

const char* ncclGetLastError(ncclComm_t) { return last_error(); }

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  if (id == nullptr) return ncclInvalidArgument;
  Invitation invitation{};
  const ncclResult_t result = host_rendezvous(invitation);
  *id = {};
  std::memcpy(id, &invitation, sizeof invitation);
  return result;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank, ncclConfig_t* config) {
  if (!is_valid(config)) return reject_config();
  if (comm == nullptr || rank < 0 || rank >= ranks) {
    return reject(ncclInvalidArgument,
                  "Invalid rank requested : " + std::to_string(rank) + "/" + std::to_string(ranks));
  }
  Invitation invitation{};
  std::memcpy(&invitation, &id, sizeof invitation);
  CUdevice device = 0;
  if (!start_cuda(&device)) {
    return reject(ncclUnhandledCudaError, "CUDA could not be initialized");
  }
  if (imagines_other_ranks()) {
    *comm = imagine_communicator(rank, ranks, device, is_blocking(config, true));
    return ncclSuccess;
  }
  return join(comm, invitation, rank, ranks, device, is_blocking(config, true));
}

ncclResult_t ncclCommInitRank(ncclComm_t* comm, int ranks, ncclUniqueId id, int rank) {
  return ncclCommInitRankConfig(comm, ranks, id, rank, nullptr);
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t* comm, int ranks, int rank, int id_count, ncclUniqueId* ids,
                                      ncclConfig_t* config) {
  if (id_count < 1 || ids == nullptr) return reject(ncclInvalidArgument, "No unique id was given");
  return ncclCommInitRankConfig(comm, ranks, ids[0], rank, config);
}

ncclResult_t ncclCommInitAll(ncclComm_t* comms, int count, const int* listed) {
  if (comms == nullptr || count < 1) return reject(ncclInvalidArgument, "Invalid device count requested");
  std::vector<int> devices(count);
  std::iota(devices.begin(), devices.end(), 0);
  if (listed != nullptr) devices.assign(listed, listed + count);
  for (const int device : devices) {
    if (primary_context(device) == nullptr) {
      return reject(listed != nullptr ? ncclInvalidArgument : ncclUnhandledCudaError,
                    "Invalid device " + std::to_string(device));
    }
  }
  Invitation invitation{};
  if (const ncclResult_t result = host_rendezvous(invitation); result != ncclSuccess) return result;
  ncclGroupStart();
  for (int rank = 0; rank < count; ++rank) join(&comms[rank], invitation, rank, count, devices[rank], true);
  return ncclGroupEnd();
}

ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t* child, ncclConfig_t* config) {
  if (!is_usable(comm) || child == nullptr) return reject_communicator();
  if (!is_valid(config)) return reject_config();
  *child = NCCL_COMM_NULL;
  const uint64_t channel = derive_channel(comm->channel, ++comm->splits);
  return submit({Split{comm, channel, {color, key}, is_blocking(config, comm->blocking), child}});
}

ncclResult_t ncclCommShrink(ncclComm_t comm, int* excluded, int excluded_count, ncclComm_t* child, ncclConfig_t* config,
                            int flags) {
  if (!is_usable(comm) || !comm->joined || child == nullptr) return reject_communicator();
  if (!is_valid(config)) return reject_config();
  if (excluded == nullptr || excluded_count < 1 || std::count(excluded, excluded + excluded_count, comm->rank) != 0) {
    return reject(ncclInvalidArgument, "The ranks to exclude must be given, and the caller cannot be one of them");
  }
  // Excluded ranks do not take part, so this cannot count as a split: their count would fall behind.
  uint64_t channel = derive_channel(~comm->channel, 0);
  std::vector<int> ranks;
  for (int rank = 0; rank < comm->ranks; ++rank) {
    if (std::count(excluded, excluded + excluded_count, rank) != 0) continue;
    ranks.push_back(rank);
    channel = derive_channel(channel, rank);
  }
  channel = derive_channel(channel, ++comm->shrinks[channel]);
  ncclComm* made = make_child(*comm, channel, ranks, is_blocking(config, comm->blocking));
  if ((flags & NCCL_SHRINK_ABORT) != 0) comm->leave(ncclInvalidUsage, "");
  *child = NCCL_COMM_NULL;
  return submit({[=](Stage stage) {
    if (stage == Stage::kCollect) comm->hand_over(made, child);
    return ncclSuccess;
  }});
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  if (!is_usable(comm) || state == nullptr) return reject_communicator();
  *state = comm->poll();
  return ncclSuccess;
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  if (!is_usable(comm)) return reject_communicator();
  drain(comm);
  return ncclSuccess;
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  if (comm == nullptr) return ncclSuccess;
  if (comm->destroyed.exchange(true)) return reject_communicator();
  drain_briefly(comm);
  comm->leave(ncclInvalidUsage, "");
  // The program may free the buffers next, so an operation that has just been woken must have let go of them.
  drain_briefly(comm);
  return ncclSuccess;
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  const ncclResult_t result = ncclCommFinalize(comm);
  return result == ncclSuccess ? ncclCommAbort(comm) : result;
}

ncclResult_t ncclCommCount(ncclComm_t comm, int* count) { return answer(comm, count, &ncclComm::ranks); }
ncclResult_t ncclCommCuDevice(ncclComm_t comm, int* device) { return answer(comm, device, &ncclComm::device); }
ncclResult_t ncclCommUserRank(ncclComm_t comm, int* rank) { return answer(comm, rank, &ncclComm::rank); }

// Registration only speeds up a real transport.
ncclResult_t ncclCommRegister(ncclComm_t comm, void* buffer, size_t, void** handle) {
  if (!is_usable(comm) || handle == nullptr) return reject_communicator();
  *handle = buffer;
  return ncclSuccess;
}

ncclResult_t ncclCommDeregister(ncclComm_t comm, void*) {
  return is_usable(comm) ? ncclSuccess : reject_communicator();
}

// So does a window, whose handle here is its buffer's address. Ranks do not wait for each other.
ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void* buffer, size_t size, ncclWindow_t* window, int) {
  if (!is_usable(comm) || window == nullptr) return reject_communicator();
  if (buffer == nullptr || size == 0) return reject(ncclInvalidArgument, "A window needs a buffer and a size");
  *window = static_cast<ncclWindow_t>(buffer);
  return ncclSuccess;
}

ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t) {
  return is_usable(comm) ? ncclSuccess : reject_communicator();
}

ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t window, void** buffer) {
  if (!is_usable(comm) || buffer == nullptr) return reject_communicator();
  *buffer = window;
  return ncclSuccess;
}

ncclResult_t ncclMemAlloc(void** pointer, size_t size) {
  const bool allocated =
      start_cuda() && DRIVER(cuMemAlloc)(reinterpret_cast<CUdeviceptr*>(pointer), size) == CUDA_SUCCESS;
  return allocated ? ncclSuccess : fail(ncclUnhandledCudaError, "Device memory could not be allocated");
}

ncclResult_t ncclMemFree(void* pointer) {
  const bool freed = pointer == nullptr || DRIVER(cuMemFree)(reinterpret_cast<CUdeviceptr>(pointer)) == CUDA_SUCCESS;
  return freed ? ncclSuccess : fail(ncclUnhandledCudaError, "The address is not one from ncclMemAlloc");
}
