// The few NVIDIA structs and constants that the shim reads, so that it builds without their headers.
// tests/shim/signatures.cpp compares each with the real one.
#pragma once

#include <cstddef>
#include <cstdint>

#include "shim/api/entry.h"

namespace devguard::cuda {

// Status codes, the same in the runtime and the driver.
inline constexpr int kSuccess = 0;
inline constexpr int kInvalidValue = 1;
inline constexpr int kOutOfMemory = 2;
inline constexpr int kNotInitialized = 3;
inline constexpr int kInvalidDevice = 101;
inline constexpr int kInvalidContext = 201;
inline constexpr int kInvalidHandle = 400;
inline constexpr int kIllegalAddress = 700;
inline constexpr int kPeerAccessAlreadyEnabled = 704;
inline constexpr int kPeerAccessNotEnabled = 705;
inline constexpr int kNcclInProgress = 7;

// Whether the status says that a handle or context was wrong, and not a size or an earlier kernel.
inline bool blames_an_object(int status) { return status == kInvalidHandle || status == kInvalidContext; }

inline constexpr Word kPerThreadStream = 2;  // This and the smaller handles are the default streams.

inline constexpr int kStreamNonBlocking = 1;
inline constexpr int kEventDisableTiming = 2;
inline constexpr int kEventInterprocess = 4;
inline constexpr int kHostAllocMapped = 2;
inline constexpr Word kLookUpPerThread = 2;
inline constexpr int kLaunchProgrammaticEvent = 7;
inline constexpr int kLaunchCompletionEvent = 12;
inline constexpr int kCaptureModeRelaxed = 2;
inline constexpr int kMaxDynamicSharedBytes = 8;

inline constexpr int kHostToHost = 0;
inline constexpr int kHostToDevice = 1;
inline constexpr int kDeviceToHost = 2;
inline constexpr int kDeviceToDevice = 3;

inline constexpr int kMemoryTypeHost = 1;
inline constexpr int kMemoryTypeDevice = 2;
inline constexpr int kMemoryTypeUnified = 4;
inline constexpr int kOperandPointer = 1;
inline constexpr int kLocationDevice = 1;

inline constexpr int kPointerMemoryType = 2;
inline constexpr int kPointerDevicePointer = 3;
inline constexpr int kPointerIsManaged = 8;
inline constexpr int kPointerDeviceOrdinal = 9;
inline constexpr int kPointerPool = 17;
inline constexpr int kDevicePageableMemoryAccess = 88;

inline constexpr Word kExtraEnd = 0;
inline constexpr Word kExtraBufferPointer = 1;
inline constexpr Word kExtraBufferSize = 2;

inline constexpr int kVariantPackDataPointers = 1001;
inline constexpr int kVariantPackWorkspace = 1003;
inline constexpr int kLtPointerMode = 2;
inline constexpr int kLtTransformPointerMode = 1;
// Bias, auxiliary, scale and amax pointers.
inline constexpr int kLtPointerAttributes[] = {8, 11, 17, 18, 19, 20, 21, 23, 24, 36};

inline bool is_lt_pointer_attribute(int attribute) {
  constexpr Word kBits = [] {
    Word bits = 0;
    for (const int each : kLtPointerAttributes) bits |= Word{1} << each;
    return bits;
  }();
  return attribute >= 0 && attribute < 64 && (kBits >> attribute & 1) != 0;
}

struct Location {
  int type;
  int id;
};

struct AccessDescription {
  Location location;
  int flags;
};

struct AllocationProperties {
  int type;
  int handle_types;
  Location location;
  Word unread[2];
};

// The runtime's and the driver's have these in the same places.
struct LaunchConfig {
  Word unread[3];
  std::uint32_t shared_bytes;
  Word stream;
  Word attributes;
  std::uint32_t attribute_count;
};

struct LaunchAttribute {
  int id;
  Word event;  // For those that have one.
  Word unread[7];
};

struct PitchedPointer {
  Word pointer;
  Word pitch;
  Word width;
  Word height;
};

struct RuntimeCopy3D {
  struct Side {
    Word array;
    Word position[3];
    PitchedPointer memory;
  };
  Side from;
  Side to;
  Word extent[3];
  int direction;
};

struct DriverMemory {
  int type;
  Word host;
  Word device;
};

struct DriverCopy2D {
  struct Side {
    Word position[2];
    DriverMemory memory;
    Word unread[2];
  };
  Side from;
  Side to;
  Word extent[2];
};

struct DriverCopy3D {
  struct Side {
    Word position[4];
    DriverMemory memory;
    Word unread[4];
  };
  Side from;
  Side to;
  Word extent[3];
};

// One of a batch of 3D copies, in the runtime and the driver.
struct ListedCopy {
  struct Side {
    int type;
    Word pointer;
    Word unread[3];

    [[nodiscard]] Word address() const { return type == kOperandPointer ? pointer : 0; }
  };
  Side from;
  Side to;
  Word unread[4];
};

}  // namespace devguard::cuda
