// What one row of the API tables says about an entry point. docs/internals/hacking.md has the recipe for adding one.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace devguard {

using Word = std::uint64_t;

enum class Library : std::uint8_t {
  kRuntime,
  kDriver,
  kCudnn,
  kCublas,
  kCublasLt,
  kCufft,
  kCusolver,
  kCusparse,
  kNccl
};

// What a call does, as far as ownership goes.
enum class Action : std::uint8_t {
  kOther,  // Counted, and watched for a failure. The calls under it are its own.
  kInit,
  kLookUp,
  // Devices and contexts
  kSetDevice,
  kSetValidDevices,
  kUseDevice,
  kQueryDevice,
  kSetContext,
  kCreateContext,
  kDestroyContext,
  kReleaseDevice,
  kResetDevice,
  kEnablePeer,
  kDisablePeer,
  kSynchronizeDevice,
  // Memory
  kAllocate,
  kAllocatePitched,
  kAllocateShared,
  kAllocateFromPool,
  kRegisterHost,
  kShareHostMemory,
  kOpenIpc,
  kGetSymbol,
  kFree,
  kMap,
  kUnmap,
  kSetAccess,
  kChangePool,
  kCopy,
  kFill,
  kQueryPointer,
  // Streams, events and kernels
  kCreateStream,
  kCreateContextStream,
  kDestroyStream,
  kCreateEvent,
  kDestroyEvent,
  kRecordEvent,
  kElapsedTime,
  kSynchronizeStream,  // These two also stand for a query, which has waited if it succeeds.
  kSynchronizeEvent,
  kStreamWait,
  kHiddenOrder,  // Orders work by means that the shim does not follow.
  kSetUpFunction,
  kGetFunction,
  kGetKernel,
  kUnload,
  kLaunch,
  kLaunchGraph,
  kBeginCapture,
  kEndCapture,
  // Libraries with handles
  kCreateHandle,
  kCreatePlan,
  kMakePlan,
  kDestroyHandle,
  kSetStream,
  kSetWorkspace,
  kSetPointerMode,
  kResetDescriptor,
  kDestroyDescriptor,
  kSetAttribute,
  kSetArrays,
  kCompute,
  // NCCL
  kCreateCommunicator,
  kCreateCommunicators,
  kSplitCommunicator,
  kFinishCommunicator,
  kDestroyCommunicator,
  kCollective,
  kStartGroup,
  kEndGroup,
  kEnd,
};

// Structs that are passed by value. Only their size and class matter.
struct Ints3 {
  std::uint32_t values[3];
};
template <std::size_t Size>
struct Bytes {
  Word words[Size / sizeof(Word)];
};

// ROLE(name in a row, how it is passed)
#define DEVGUARD_ROLES(ROLE)                                                          \
  /* Passed on unread */                                                              \
  ROLE(Any, Word)                                                                     \
  ROLE(Int, int)                                                                      \
  ROLE(Float, float)                                                                  \
  ROLE(Double, double)                                                                \
  ROLE(Dim3, Ints3)                                                                   \
  ROLE(Struct24, Bytes<24>)                                                           \
  ROLE(Struct64, Bytes<64>)                                                           \
  /* Objects */                                                                       \
  ROLE(Out, Word) /* Where the call puts what it makes */                             \
  ROLE(Device, int)                                                                   \
  ROLE(Peer, int)                                                                     \
  ROLE(DeviceList, Word)                                                              \
  ROLE(Context, Word)                                                                 \
  ROLE(Stream, Word)                                                                  \
  ROLE(Event, Word)                                                                   \
  ROLE(EndEvent, Word)                                                                \
  ROLE(Function, Word)                                                                \
  ROLE(HostFunction, Word) /* The runtime's name for a kernel */                      \
  ROLE(Handle, Word)                                                                  \
  ROLE(Descriptor, Word)                                                              \
  ROLE(Communicator, Word)                                                            \
  /* Memory */                                                                        \
  ROLE(Pointer, Word)                                                                 \
  ROLE(PitchedPointer, Bytes<32>)                                                     \
  ROLE(Size, Word)                                                                    \
  ROLE(SizeOut, Word) /* Where the call puts the size, or the size of a row */        \
  ROLE(Rows, Word)                                                                    \
  ROLE(Physical, Word)                                                                \
  ROLE(AccessList, Word)                                                              \
  ROLE(Count, Word)                                                                   \
  /* Copies. To and From are what Direction declares; the others say it themselves */ \
  ROLE(To, Word)                                                                      \
  ROLE(From, Word)                                                                    \
  ROLE(Direction, int)                                                                \
  ROLE(ToDevice, Word)                                                                \
  ROLE(FromDevice, Word)                                                              \
  ROLE(OnHost, Word)                                                                  \
  ROLE(RuntimeCopy3D, Word)                                                           \
  ROLE(DriverCopy2D, Word)                                                            \
  ROLE(DriverCopy3D, Word)                                                            \
  ROLE(ToList, Word)                                                                  \
  ROLE(FromList, Word)                                                                \
  ROLE(SizeList, Word)                                                                \
  ROLE(CopyList, Word)                                                                \
  ROLE(CopyAttributes, Word) /* They may let the source be read during the call */    \
  /* Launches and lookups */                                                          \
  ROLE(LaunchConfig, Word)                                                            \
  ROLE(SharedBytes, Word)                                                             \
  ROLE(Parameters, Word)                                                              \
  ROLE(Extra, Word)                                                                   \
  ROLE(Name, Word)                                                                    \
  ROLE(Version, int)                                                                  \
  ROLE(LookUpFlags, Word)                                                             \
  /* Library calls */                                                                 \
  ROLE(Data, Word)      /* Must be reachable from the handle's device */              \
  ROLE(MaybeData, Word) /* The same, but it may go unused, or be on the host */       \
  ROLE(Addend, Word)    /* Data that goes unused when the Scalar before it is zero */ \
  ROLE(Workspace, Word) /* Data that goes unused when the size after it is zero */    \
  ROLE(Scalar, Word)    /* On the host or the device, as the pointer mode says */     \
  ROLE(Described, Word) /* A descriptor of Data, which was given these two: */        \
  ROLE(Indices, Word)                                                                 \
  ROLE(Values, Word)                                                                  \
  ROLE(Extent, int) /* If it is zero, the call touches no data */                     \
  ROLE(Extent64, Word)                                                                \
  ROLE(Attribute, int)                                                                \
  ROLE(Value, Word)                                                                   \
  ROLE(Mode, int)                                                                     \
  ROLE(RootData, Word) /* Data on the root rank, and unused on the others */          \
  ROLE(Root, int)                                                                     \
  ROLE(PeerRank, int)                                                                 \
  ROLE(DataType, int)                                                                 \
  ROLE(Reduction, int)                                                                \
  ROLE(Colour, int)                                                                   \
  ROLE(Rank, int)                                                                     \
  ROLE(RankCount, int)                                                                \
  ROLE(UniqueId, Bytes<128>)                                                          \
  ROLE(UniqueIds, Word)

enum class Role : std::uint8_t {
#define DEVGUARD_ROLE(name, Type) k##name,
  DEVGUARD_ROLES(DEVGUARD_ROLE)
#undef DEVGUARD_ROLE
      kEnd
};

template <Role TheRole, class TheType>
struct Parameter {
  static constexpr Role kRole = TheRole;
  using Type = TheType;
};

namespace roles {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define DEVGUARD_ROLE(name, Type) using name = Parameter<Role::k##name, Type>;
DEVGUARD_ROLES(DEVGUARD_ROLE)
#undef DEVGUARD_ROLE
// cuFFT's handles are small numbers, which no other library's can equal.
using Plan = Parameter<Role::kHandle, int>;
using SharedBytes32 = Parameter<Role::kSharedBytes, int>;
}  // namespace roles

// Which major versions of its library a row is for, oldest first: see symbol_version.
inline constexpr int kVersionCount = 3;
inline constexpr std::uint8_t kAllVersions = 0b111;

// The ELF symbol version of a library's exports. Null for libraries that have none.
constexpr const char* symbol_version(Library library, int version) {
  using Names = std::array<const char*, kVersionCount>;
  switch (library) {
    case Library::kRuntime: return Names{"libcudart.so.11.0", "libcudart.so.12", "libcudart.so.13"}[version];
    case Library::kCudnn: return Names{"libcudnn.so.8", "libcudnn.so.9", "libcudnn.so.9"}[version];
    case Library::kCublas: return Names{"libcublas.so.11", "libcublas.so.12", "libcublas.so.13"}[version];
    case Library::kCublasLt: return Names{"libcublasLt.so.11", "libcublasLt.so.12", "libcublasLt.so.13"}[version];
    case Library::kCufft: return Names{"libcufft.so.10", "libcufft.so.11", "libcufft.so.12"}[version];
    case Library::kCusolver: return Names{"libcusolver.so.11", "libcusolver.so.12", "libcusolver.so.12"}[version];
    case Library::kCusparse: return Names{"libcusparse.so.11", "libcusparse.so.12", "libcusparse.so.12"}[version];
    default: return nullptr;
  }
}

// Holds no pointers, so that a thousand of them cost the loader nothing.
struct Entry {
  static constexpr std::size_t kMaxParameters = 40;

  std::uint64_t data_positions = 0;    // One bit for each operand of a library call,
  std::uint64_t scalar_positions = 0;  // and for each scalar.
  Library library{};
  Action action{};
  std::uint8_t versions = 0;
  std::uint8_t parameter_count = 0;
  std::uint8_t base_length = 0;                                       // Of the name without _v2, _ptsz and the like.
  std::uint16_t since = 0;                                            // The driver version that brought this signature.
  std::array<std::int8_t, static_cast<int>(Role::kEnd)> positions{};  // Of each role's first parameter, or -1.
  std::array<Role, kMaxParameters> roles{};

  // The row's text follows the entry in memory: the exported name, a NUL, and the parameter list.
  [[nodiscard]] const char* symbol() const { return reinterpret_cast<const char*>(this + 1); }
  [[nodiscard]] std::string_view name() const { return {symbol(), base_length}; }
  [[nodiscard]] std::string_view parameter_name(int position) const;

  // Whether stream 0 means the calling thread's own default stream.
  [[nodiscard]] bool is_per_thread() const {
    const std::string_view suffixes = symbol() + base_length;
    return suffixes.ends_with("_ptsz") || suffixes.ends_with("_ptds");
  }
};

template <std::size_t TextSize>
struct EntryWithText {
  Entry entry;
  char text[TextSize];
};

template <class Signature>
struct ParameterList;

template <class... Each>
struct ParameterList<void(Each...)> {
  template <std::size_t TextSize>
  static constexpr EntryWithText<TextSize> describe(Entry entry, const char (&text)[TextSize]) {
    entry.parameter_count = sizeof...(Each);
    entry.roles = {Each::kRole...};
    entry.positions.fill(-1);
    for (int position = entry.parameter_count - 1; position >= 0; --position) {
      const Role role = entry.roles[position];
      entry.positions[static_cast<int>(role)] = static_cast<std::int8_t>(position);
      const bool is_data =
          role == Role::kData || role == Role::kMaybeData || role == Role::kAddend || role == Role::kWorkspace;
      entry.data_positions |= std::uint64_t{is_data} << position;
      entry.scalar_positions |= std::uint64_t{role == Role::kScalar} << position;
    }
    EntryWithText<TextSize> described{entry, {}};
    for (std::size_t index = 0; index < TextSize; ++index) described.text[index] = text[index];
    return described;
  }
};

}  // namespace devguard
