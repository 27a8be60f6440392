
#include "tools/dryrun/values/environment.h"

#include <cstdlib>

#include "tools/report/base/files.h"
#include "tools/schema/variables.h"

namespace devguard::dryrun {
namespace {

struct TrackerSwitch {
  const char* name;
  const char* offline;
  const char* other_switch = nullptr;  // Another variable by which the user may have decided.
};

constexpr TrackerSwitch kTrackerSwitches[] = {
    {"WANDB_MODE", "offline", "WANDB_DISABLED"},
    {"COMET_MODE", "offline", "COMET_START_ONLINE"},
    {"COMET_START_ONLINE", "0", "COMET_MODE"},
    {"NEPTUNE_MODE", "offline"},
    {"CLEARML_OFFLINE_MODE", "1"},
    {"SWANLAB_MODE", "offline"},
};

}  // namespace

Variables python_startup(const std::string& private_dir) {
  const std::string python_path = report::variable("PYTHONPATH"), startup = private_dir + "/python/startup";
  return {{"DEVGUARD_PYTHON_STARTUP", startup},
          {"PYTHONPATH", startup + (python_path.empty() ? "" : ":" + python_path)}};
}

Variables startup_environment(const std::string& private_dir, std::uint64_t steps, std::uint64_t batches) {
  Variables added = python_startup(private_dir);
  added.emplace_back(env::kSteps.name, std::to_string(steps));
  added.emplace_back(env::kBatches.name, std::to_string(batches));
  return added;
}

Variables dry_run_environment(const std::string& values) {
  return {{"DEVGUARD_VALUES", values},
          // Tuning by simulated timings must not reach a cache that other machines read.
          {"TORCHINDUCTOR_FX_GRAPH_REMOTE_CACHE", "0"},
          {"TORCHINDUCTOR_AUTOTUNE_REMOTE_CACHE", "0"},
          {"TORCHINDUCTOR_BUNDLED_AUTOTUNE_REMOTE_CACHE", "0"},
          {"TORCHINDUCTOR_AUTOGRAD_REMOTE_CACHE", "0"}};
}

Variables offline_trackers() {
  Variables added;
  for (const TrackerSwitch& tracker : kTrackerSwitches) {
    const bool decided = std::getenv(tracker.name) != nullptr ||
                         (tracker.other_switch != nullptr && std::getenv(tracker.other_switch) != nullptr);
    if (!decided) added.emplace_back(tracker.name, tracker.offline);
  }
  return added;
}

}  // namespace devguard::dryrun
