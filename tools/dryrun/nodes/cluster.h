// The simulated nodes, and what each task on them is told.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace devguard::dryrun {

inline constexpr int kMaxNodes = 4096;
// Of those that really run.
inline constexpr int kMaxTasks = 256;

struct Cluster {
  int nodes = 0;           // 0 without --nodes.
  int tasks_per_node = 0;  // 0 without --tasks-per-node, which means one.
  int only_rank = -1;
};

struct Task {
  int node;
  std::vector<std::pair<std::string, std::string>> variables;
};

std::string node_name(int node);

// A sentence that says why the command cannot run on this cluster, or nothing.
std::string validate(const Cluster& cluster, int gpus_per_node, const std::vector<std::string>& command);

// The tasks to start, with the variables that srun would set, and those that lead torchrun to the other nodes.
// Throws InputError if no port is free.
std::vector<Task> tasks_of(const Cluster& cluster, int gpus_per_node);

}  // namespace devguard::dryrun
