// The variables that start the dry run's Python package in a job, and tell its libraries that this is a dry run.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace devguard::dryrun {

using Variables = std::vector<std::pair<std::string, std::string>>;

// Has each Python of the job run our sitecustomize. `private_dir` is lib/devguard.
Variables python_startup(const std::string& private_dir);

// Those, and enough for --steps and --batches on real GPUs. 0 means no limit.
Variables startup_environment(const std::string& private_dir, std::uint64_t steps, std::uint64_t batches);

// What a dry run adds to those. `values` is the argument of --values.
Variables dry_run_environment(const std::string& values);

// Lets experiment trackers work without the network, unless the user has chosen their mode.
Variables offline_trackers();

}  // namespace devguard::dryrun
