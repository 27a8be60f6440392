#include "shim/state/current_stream.h"

#include "shim/base/built_once.h"
#include "shim/base/keep_errno.h"
#include "shim/base/symbols.h"
#include "tools/schema/pytorch.h"

namespace devguard {
namespace {

using GetStream = std::int32_t (*)(std::int32_t device, Word* stream);

void look_up(GetStream& function) {
  function = reinterpret_cast<GetStream>(find_library_function(relied::kCudaLibrary, relied::kGetCurrentStream));
}

}  // namespace

std::optional<Word> pytorchs_current_stream(Owner device) noexcept {
  const KeepErrno keep_errno;
  const GetStream get_stream = built_once<GetStream, look_up>();
  Word stream = 0;
  if (get_stream == nullptr || !device.is_primary() || get_stream(device.device, &stream) != 0) return std::nullopt;
  return stream;
}

}  // namespace devguard
