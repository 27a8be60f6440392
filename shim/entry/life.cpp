#include "shim/entry/life.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <span>

#include "shim/base/lock.h"
#include "shim/base/no_cancellation.h"
#include "shim/base/options.h"
#include "shim/entry/binding.h"
#include "shim/entry/environment.h"
#include "shim/entry/fault_signal.h"
#include "shim/entry/stack_signal.h"
#include "shim/inspect/inspection.h"
#include "shim/output/console.h"
#include "shim/output/log.h"
#include "shim/output/notices.h"
#include "shim/output/verbose.h"
#include "shim/output/workers.h"
#include "shim/python/api.h"
#include "shim/report/collective_log.h"
#include "shim/report/memory_use.h"
#include "shim/report/reporter.h"
#include "shim/rules/unfinished_copy.h"
#include "shim/stacks/unwinder.h"
#include "shim/state/process_state.h"
#include "shim/state/thread_state.h"

namespace devguard {
namespace {

constinit std::atomic<bool> active{false};
constinit int exit_status = 0;

void after_fork_in_child() {
  ForkBarrier::forget_other_threads();
  Lock::unlock_all();
  active.store(false);
  forget_parent_log();
  forget_parent_findings();
  forget_parent_threads();
  forget_parent_gpus();
  forget_parent_collectives();
  without_throwing(forget_unfinished_copies);
}

[[gnu::constructor]] void at_load() {
  const KeepErrno keep;
  pthread_atfork(Lock::lock_all, Lock::unlock_all, after_fork_in_child);
  remember_console();
  remember_ancestry();
  prepare_environment_hooks();
  prepare_signal_hooks();
  if (options().stack_signal != 0) log_stacks_on_signal(options().stack_signal);
}

[[gnu::destructor]] void at_exit() {
  without_throwing([] {
    // A job that failed may just not have got as far as its work on some GPU.
    if (exit_status == 0 && active.load() && !process_state.forked_after_initializing) run_exit_checks();
    if (totals().calls == 0) mention_amd_if_loaded();
    log_memory_use();
    log_final_collectives();
    finish_log(exit_status);
  });
}

bool is_ending_child() {
  const std::vector<python::Frame> frames = python::frames_of(python::capture_stack(), 1);
  return !frames.empty() && frames.front().file.find("/multiprocessing/") != std::string::npos &&
         (frames.front().function.ends_with("_launch") || frames.front().function == "main");
}

// A rank that multiprocessing forked ends this way. Any other caller may be a signal's handler.
[[noreturn]] void exit_without_destructors(int status) {
  const bool is_from_python =
      process_state.opened.load() != 0 && has_own_log() && python::can_call_python() && is_ending_child();
  if (is_from_python) {
    without_throwing([&] {
      if (status == 0) run_exit_checks();
      log_memory_use();
      log_final_collectives();
    });
  }
  mark_finished(status);
  exit_now(status);
}

}  // namespace

void activate() noexcept {
  if (active.exchange(true)) return;
  const NoCancellation uninterrupted;
  without_throwing([] {
    on_exit([](int status, void*) { exit_status = status; }, nullptr);
    const bool has_libunwind = load_unwinder();
    verbose({"version " DEVGUARD_VERSION " watches ", program_invocation_name, ", and unwinds with ",
             has_libunwind ? "libunwind" : "libgcc"});
    open_log();
    watch_faults();
    for (const std::string& problem : option_problems()) notice(problem);
  });
}

}  // namespace devguard

// Loader workers and other forked children end this way, with no destructor run.
extern "C" [[gnu::visibility("default")]] void _exit(int status) { devguard::exit_without_destructors(status); }
extern "C" [[gnu::visibility("default")]] void _Exit(int status) noexcept {
  devguard::exit_without_destructors(status);
}
