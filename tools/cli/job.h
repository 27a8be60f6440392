// Starts the user's command and stays out of its way until it ends.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "tools/dryrun/nodes/cluster.h"

namespace devguard::cli {

struct JobSettings {
  std::vector<std::string> words;
  std::vector<std::pair<std::string, std::string>> environment;  // Later entries win.
  std::function<std::string()> before_exec;                      // Runs in the child. Gives why it must not go on.
  std::function<void()> now_and_then;                            // Runs at least every two seconds.
  std::function<bool()> has_hung{};                              // Is asked often. If so, the job is ended.
  std::vector<dryrun::Task> tasks{};                             // Under --nodes, each runs the command.
  bool may_hide_tmp = false;                                     // Nothing that is written there has to last.
  double timeout_s = 0;
  int ends_with = 0;  // A process, other than our own, that the job must not outlive.
  bool has_shim = true;
  bool leaves_nothing_running = false;  // Nobody sees its output, so nobody would notice a process that lived on.
};

struct EscapedProcess {
  std::vector<std::string> words;
  std::string reason;
};

struct JobOutcome {
  int status = 0;
  int signal = 0;  // That ended the command.
  bool started = true;
  bool timed_out = false;
  bool hung = false;
  std::int64_t stop_time = -1;   // When it was first told to end, in microseconds since the epoch.
  bool was_interrupted = false;  // Someone asked it to end, whatever it then did.
  std::vector<EscapedProcess> escaped;
  std::set<std::string> unchecked_gpu_users;  // The programs among those that used a real GPU.
  std::set<std::string> unsimulated;          // And those that loaded a CUDA runtime other than the simulator's.
  std::set<int> still_running;
};

// execvp. Returns only on failure, with errno set.
void exec_words(const std::vector<std::string>& words);

// Leaves the signals that it passes on blocked, so that a second Ctrl-C does not cost the report.
JobOutcome run_job(const JobSettings& settings);

}  // namespace devguard::cli
