// Gives ctypes the shim's reader of Python stacks and frames.
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <string>
#include <thread>

#include "shim/base/lock.h"
#include "shim/output/notices.h"
#include "shim/python/frames.h"
#include "shim/python/lasting_frame.h"
#include "shim/python/objects.h"
#include "shim/python/thread_lookup.h"

void devguard::notice(std::string_view text) noexcept {
  std::fprintf(stderr, "notice: %.*s\n", static_cast<int>(text.size()), text.data());
}

// As the shim does when it is loaded.
[[gnu::constructor]] static void hold_locks_over_forks() {
  pthread_atfork(devguard::Lock::lock_all, devguard::Lock::unlock_all, [] {
    devguard::ForkBarrier::forget_other_threads();
    devguard::Lock::unlock_all();
  });
}

extern "C" {

[[gnu::visibility("default")]] unsigned capture() { return devguard::python::capture_stack(); }

// A thread that loses its processor in the midst of reading its frames. It writes to the pipe once it has begun.
[[gnu::visibility("default")]] void read_slowly(int pipe) {
  const devguard::python::FrameReading reading;
  devguard::python::capture_stack();
  if (write(pipe, "x", 1) != 1) return;
  usleep(200'000);
  std::puts(devguard::python::interpreter()->is_finalizing() == 0 ? "the frames were there" : "too late");
}

// As PyTorch's hooks do now and then. Gives whether the thread has a lasting frame.
[[gnu::visibility("default")]] int look() {
  devguard::python::stop_reading_frames_at_exit();
  devguard::python::remember_thread_state();
  devguard::python::look_for_lasting_frame();
  return devguard::python::t_lasting_frame.frame != nullptr;
}

// A native thread that calls into Python twice gets a new state each time. Gives its stack in between.
[[gnu::visibility("default")]] unsigned call_twice_from_a_thread(void (*function)()) {
  unsigned between = 0;
  std::thread([&] {
    function();
    between = capture();
    function();
  }).join();
  return between;
}

[[gnu::visibility("default")]] std::uintptr_t slot(const devguard::python::Object* frame, unsigned index) {
  return frame_slot(devguard::python::interpreter()->layout, frame, index);
}

[[gnu::visibility("default")]] int is_tracked(const void* address) {
  return devguard::python::is_tracked_object(address);
}

[[gnu::visibility("default")]] const void* last_item(devguard::python::Object* sequence) {
  return items_of(devguard::python::interpreter()->layout, sequence).back();
}

// One frame a line. Valid until the thread's next call.
[[gnu::visibility("default")]] const char* describe(unsigned stack) {
  static thread_local std::string text;
  text.clear();
  for (const auto& frame : devguard::python::frames_of(stack)) {
    text += frame.function + '\t' + frame.file + '\t' + std::to_string(frame.line) + (frame.entry ? "\t1\n" : "\t0\n");
  }
  return text.c_str();
}
}
