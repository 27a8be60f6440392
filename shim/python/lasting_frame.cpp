#include "shim/python/lasting_frame.h"

#include "shim/python/api.h"
#include "shim/python/frame_walk.h"
#include "shim/python/objects.h"

namespace devguard::python {
namespace {

constexpr int kTracesLines = 44;  // PyFrameObject::f_trace_lines. It starts as 1, and Python only asks if it is 0.
constexpr char kMark = 2;
constexpr std::uint8_t kOwnedByThread = 0;
constexpr int kLeastDepth = 24;

bool is_deep(const Layout& layout, const void* frame) {
  for (int depth = 0; frame != nullptr && depth < kLeastDepth; ++depth) frame = caller_of(layout, frame);
  return frame != nullptr;
}

// A generator's frame goes on under other callers.
bool stays_under_its_callers(const Layout& layout, const void* frame) {
  const int owner = layout.minor_version == 11 ? layout.frame_kind + 1 : layout.frame_kind;
  return field<std::uint8_t>(frame, owner) == kOwnedByThread;
}

void mark_frames() {
  // In 3.11 making a frame object may start a collection, and so run the program's finalizers.
  const bool collects = api().PyGC_Disable() != 0;
  Reference object(api().Py_BuildValue("O", api().PyEval_GetFrame()));
  for (std::size_t left = kMaxStackDepth; object && left > 0; --left) {
    char& traces_lines = member_slot<char>(object.get(), kTracesLines);
    if (traces_lines != 0) traces_lines = kMark;
    object.reset(api().PyFrame_GetBack(object.get()));
  }
  if (collects) api().PyGC_Enable();
}

}  // namespace

constinit thread_local LastingFrame t_lasting_frame{};

bool is_marked(const Layout& layout, const void* frame) noexcept {
  const auto* object = field<const Object*>(frame, layout.minor_version == 11 ? 40 : 48);
  return stays_under_its_callers(layout, frame) && object != nullptr && member<char>(object, kTracesLines) == kMark;
}

[[gnu::noinline]] void look_for_lasting_frame() noexcept {
  if (!can_call_python()) return;
  const Layout& layout = interpreter()->layout;
  const void* frame = innermost_frame(*interpreter());
  if (layout.minor_version < 11 || layout.is_free_threaded || !is_deep(layout, frame)) return;
  while (frame != nullptr && !is_marked(layout, frame)) frame = caller_of(layout, frame);
  t_lasting_frame = {};
  const SavedException saved;
  mark_frames();
  if (frame != nullptr) t_lasting_frame = {frame, hash_of_frames(layout, caller_of(layout, frame))};
}

}  // namespace devguard::python
