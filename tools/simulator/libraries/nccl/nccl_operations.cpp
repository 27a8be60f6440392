// NCCL: the entry points that move data, and the checks of their arguments.
#include <cstdlib>

#include "tools/simulator/common/driver_api.h"
#include "tools/simulator/libraries/nccl/operation.h"
#include "tools/simulator/libraries/nccl/reduction.h"
#include "tools/simulator/libraries/support/entry_point.h"
#include "tools/simulator/libraries/support/handle.h"

using namespace devguard::sim::nccl;

namespace {

bool checks_pointers() {
  const char* setting = std::getenv("NCCL_CHECK_POINTERS");
  return setting != nullptr && std::strcmp(setting, "1") == 0;
}

bool is_usable_buffer(const void* buffer, const ncclComm& comm) {
  if (buffer == nullptr) return false;
  if (!checks_pointers()) return true;
  unsigned type = 0;
  unsigned managed = 0;
  int device = 0;
  CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                 CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  void* answers[] = {&type, &managed, &device};
  DRIVER(cuPointerGetAttributes)(std::size(asked), asked, answers, reinterpret_cast<CUdeviceptr>(buffer));
  return type == CU_MEMORYTYPE_HOST || managed != 0 || (type == CU_MEMORYTYPE_DEVICE && device == comm.device);
}

Premultiplier* find_premultiplier(ncclComm& comm, ncclRedOp_t reduction) {
  const size_t index = static_cast<size_t>(reduction) - ncclNumOps;
  const bool alive = index < comm.premultipliers.size() && comm.premultipliers[index].type != ncclNumTypes;
  return alive ? &comm.premultipliers[index] : nullptr;
}

ncclResult_t start(const std::string& name, Operation operation, CUstream stream, const ncclCollConfig_t* config) {
  const auto invalid = [&](const std::string& what) { return reject(ncclInvalidArgument, name + " : " + what); };
  if (!is_usable(operation.comm)) return reject_communicator();
  ncclComm& comm = *operation.comm;
  if (config != nullptr && config->magic != NCCL_API_MAGIC) return invalid("the config was not initialized");
  if (operation.root < 0 || operation.root >= comm.ranks)
    return invalid("invalid root " + std::to_string(operation.root));
  if (element_size(operation.type) == 0) return invalid("invalid type " + std::to_string(operation.type));
  if (static_cast<unsigned>(operation.reduction) >= ncclNumOps) {
    const Premultiplier* factor = find_premultiplier(comm, operation.reduction);
    if (factor == nullptr || factor->type != operation.type) return invalid("invalid reduction operation");
    operation.premultiplier = *factor;
    operation.reduction = ncclSum;
  }
  if (operation.count == 0) return ncclSuccess;
  if (operation.involves_anyone(operation.pattern.receivers) && !is_usable_buffer(operation.input, comm)) {
    return invalid("sendbuff is not a valid pointer on device " + std::to_string(comm.device));
  }
  if (operation.involves_anyone(operation.pattern.senders) && !is_usable_buffer(operation.output, comm)) {
    return invalid("recvbuff is not a valid pointer on device " + std::to_string(comm.device));
  }
  if (devguard::sim::is_foreign(stream, comm.device)) {
    // NCCL does not check this. Its launch fails, which in a group is at the end.
    return submit({[](Stage) { return fail(ncclUnhandledCudaError, "Cuda failure 'invalid resource handle'"); }});
  }
  if (config != nullptr && config->size >= sizeof *config && config->launchCompletionEvent != nullptr) {
    DRIVER(cuEventRecord)(config->launchCompletionEvent, stream);
  }
  const size_t blocks =
      operation.pattern.sent == Part::kBlock || operation.pattern.received == Part::kBlock ? comm.ranks : 1;
  operation.is_spared = DRIVER(devguard_sim_spares)(operation.count * element_size(operation.type) * blocks) != 0;
  return submit({operation, stream, &comm});
}

// Collectives differ in whether they take a reduction and a root.
template <const Pattern& Shape>
struct Collective {
  using Config = const ncclCollConfig_t*;

  template <typename>
  static ncclResult_t run(const char* name, const void* input, void* output, size_t count, ncclDataType_t type,
                          ncclRedOp_t reduction, int root, ncclComm_t comm, CUstream stream, Config config = nullptr) {
    return start(name, {Shape, input, output, count, type, reduction, root, comm}, stream, config);
  }

  template <typename Status, typename... Rest>
  static ncclResult_t run(const char* name, const void* input, void* output, size_t count, ncclDataType_t type,
                          ncclRedOp_t reduction, ncclComm_t comm, Rest... rest) {
    return run<Status>(name, input, output, count, type, reduction, 0, comm, rest...);
  }

  template <typename Status, typename... Rest>
  static ncclResult_t run(const char* name, const void* input, void* output, size_t count, ncclDataType_t type,
                          int root, ncclComm_t comm, Rest... rest) {
    return run<Status>(name, input, output, count, type, ncclSum, root, comm, rest...);
  }

  template <typename Status, typename... Rest>
  static ncclResult_t run(const char* name, const void* input, void* output, size_t count, ncclDataType_t type,
                          ncclComm_t comm, Rest... rest) {
    return run<Status>(name, input, output, count, type, ncclSum, 0, comm, rest...);
  }
};

}  // namespace

#define COLLECTIVE(name, pattern) \
  SIM_ENTRY_POINT(name, Collective<pattern>) SIM_ENTRY_POINT(name##Config, Collective<pattern>)

COLLECTIVE(ncclAllReduce, kAllReduce)
COLLECTIVE(ncclReduce, kReduce)
COLLECTIVE(ncclReduceScatter, kReduceScatter)
COLLECTIVE(ncclBroadcast, kBroadcast)
COLLECTIVE(ncclAllGather, kAllGather)
COLLECTIVE(ncclAlltoAll, kAllToAll)
COLLECTIVE(ncclGather, kGather)
COLLECTIVE(ncclScatter, kScatter)

ncclResult_t ncclBcast(void* buffer, size_t count, ncclDataType_t type, int root, ncclComm_t comm,
                       cudaStream_t stream) {
  return start(__func__, {kBroadcast, buffer, buffer, count, type, ncclSum, root, comm}, stream, nullptr);
}

ncclResult_t ncclSend(const void* input, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return start(__func__, {kSend, input, nullptr, count, type, ncclSum, peer, comm}, stream, nullptr);
}

ncclResult_t ncclRecv(void* output, size_t count, ncclDataType_t type, int peer, ncclComm_t comm, cudaStream_t stream) {
  return start(__func__, {kReceive, nullptr, output, count, type, ncclSum, peer, comm}, stream, nullptr);
}

ncclResult_t ncclRedOpCreatePreMulSum(ncclRedOp_t* reduction, void* scalar, ncclDataType_t type,
                                      ncclScalarResidence_t residence, ncclComm_t comm) {
  if (!is_usable(comm)) return reject_communicator();
  if (reduction == nullptr || scalar == nullptr || element_size(type) == 0) {
    return fail(ncclInvalidArgument, "ncclRedOpCreatePreMulSum needs a result, a scalar and a valid type");
  }
  Premultiplier factor{type, residence == ncclScalarDevice ? scalar : nullptr, 0};
  if (residence != ncclScalarDevice) std::memcpy(&factor.immediate, scalar, element_size(type));
  *reduction = static_cast<ncclRedOp_t>(ncclNumOps + comm->premultipliers.size());
  comm->premultipliers.push_back(factor);
  return ncclSuccess;
}

ncclResult_t ncclRedOpDestroy(ncclRedOp_t reduction, ncclComm_t comm) {
  if (!is_usable(comm)) return reject_communicator();
  Premultiplier* factor = find_premultiplier(*comm, reduction);
  if (factor == nullptr) return fail(ncclInvalidArgument, "ncclRedOpDestroy : operator unknown to this communicator");
  factor->type = ncclNumTypes;
  auto& all = comm->premultipliers;
  while (!all.empty() && all.back().type == ncclNumTypes) all.pop_back();
  return ncclSuccess;
}
