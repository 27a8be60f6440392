#include "shim/entry/stack_signal.h"

#include <dirent.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "shim/base/symbols.h"
#include "shim/output/log.h"
#include "shim/output/notices.h"
#include "shim/report/collective_log.h"
#include "shim/report/finding_json.h"
#include "shim/report/symbolizer.h"

namespace devguard {
namespace {

void signal_each_thread(int signal) {
  DIR* threads = opendir("/proc/self/task");
  if (threads == nullptr) return;
  while (const dirent* entry = readdir(threads)) {
    if (const int thread = std::atoi(entry->d_name)) syscall(SYS_tgkill, getpid(), thread, signal);
  }
  closedir(threads);
}

void log_own_stack() {
  const long thread = syscall(SYS_gettid);
  const Stack stack = capture_stack();
  // A Python job has dozens of idle native workers, and each stack costs a run of the symbolizer.
  const bool is_python = find_symbol("Py_IsInitialized") != nullptr;
  if (is_python && thread != getpid() && stack.python == python::kNoStack) return;
  JsonObject record = log_record("stack");
  record.number("thread", thread).json("stack", raw_stack_json(stack));
  if (const auto answer = symbolize(record.text())) append_to_log(answer->record);
}

// Not async-signal-safe. The job is about to be killed, so a deadlock here loses only a stack.
void on_signal(int signal, siginfo_t* sender, void* /*context*/) {
  if (sender->si_code != SI_TKILL) ask_for_collectives();
  without_throwing([&] { sender->si_code == SI_TKILL ? log_own_stack() : signal_each_thread(signal); });
}

}  // namespace

void log_stacks_on_signal(int signal) noexcept {
  struct sigaction action {};
  action.sa_sigaction = on_signal;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  sigaction(signal, &action, nullptr);
}

}  // namespace devguard
