// The shim's options, which are environment variables. `devguard run` sets them for its job.
#pragma once

// ROW(constant, member of the shim's Options, type, name, help). Only the CLI sets those that have no help.
#define DEVGUARD_VARIABLES(ROW)                                                                                       \
  ROW(kLogDir, log_dir, Path, "DEVGUARD_LOG_DIR", "Keep the logs here, one file per process")                         \
  ROW(kHalt, halt, Switch, "DEVGUARD_HALT", "Stop the job at the first error")                                        \
  ROW(kKeepGoing, keep_going, Switch, "DEVGUARD_KEEP_GOING", "Repair each PyTorch mismatch for that call, and go on") \
  ROW(kRaces, races, Switch, "DEVGUARD_RACES", "Also check the order of work between streams")                        \
  ROW(kSuppressions, suppressions, Path, "DEVGUARD_SUPPRESSIONS", "Findings to silence, one a line")                  \
  ROW(kVerbose, verbose, Switch, "DEVGUARD_VERBOSE", "Say what devguard finds, sets, hooks and skips")                \
  ROW(kNoShortcuts, no_shortcuts, Switch, "DEVGUARD_NO_SHORTCUTS", "Take every call through the full checks")         \
  /* A summary will follow the job. */                                                                                \
  ROW(kUnderCli, under_cli, Switch, "DEVGUARD_CLI", nullptr)                                                          \
  /* Tells this run's logs from others in a shared folder. */                                                         \
  ROW(kRunId, run_id, Text, "DEVGUARD_RUN_ID", nullptr)                                                               \
  /* Names the socket that is told what could not be logged. */                                                       \
  ROW(kGapKey, gap_key, Text, "DEVGUARD_GAP_KEY", nullptr)                                                            \
  /* A dry run has changed nvcc's default, which its summary says if nvcc ran. */                                     \
  /* Set in every protected run. 0 stands for no limit. */                                                            \
  ROW(kSteps, steps, Text, "DEVGUARD_STEPS", nullptr)                                                                 \
  ROW(kBatches, batches, Text, "DEVGUARD_BATCHES", nullptr)                                                           \
  /* The patch will be tried, so the job's values are noted, and a fix may be a guess. */                             \
  ROW(kTriesFixes, tries_fixes, Switch, "DEVGUARD_TRIES_FIXES", nullptr)                                              \
  /* The CLI will end the job if it hangs, so each pause in its collectives is logged at once. */                     \
  ROW(kEndsHangs, ends_hangs, Switch, "DEVGUARD_ENDS_HANGS", nullptr)                                                 \
  /* Log the threads' stacks on this signal. */                                                                       \
  ROW(kStackSignal, stack_signal, Number, "DEVGUARD_STACK_SIGNAL", nullptr)

namespace devguard::env {

struct Variable {
  const char* name;
  const char* help;
};

#define DEVGUARD_VARIABLE(constant, member, type, name, help) inline constexpr Variable constant{name, help};
DEVGUARD_VARIABLES(DEVGUARD_VARIABLE)
#undef DEVGUARD_VARIABLE

}  // namespace devguard::env
