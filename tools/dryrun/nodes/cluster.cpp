#include "tools/dryrun/nodes/cluster.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <algorithm>

#include "tools/dryrun/files/system/paths.h"
#include "tools/report/base/text.h"

namespace devguard::dryrun {
namespace {

using report::concat;

std::string free_port() {
  const Descriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_port = 0, .sin_addr = {htonl(INADDR_LOOPBACK)}, .sin_zero = {}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  if (bind(probe.get(), generic, size) != 0 || getsockname(probe.get(), generic, &size) != 0)
    report::throw_errno("cannot find a free port for the nodes to meet at");
  return std::to_string(ntohs(address.sin_port));
}

std::string launcher_in(const std::vector<std::string>& command) {
  std::string program(report::base_name(command.front()));
  for (const char* name : {"torchrun", "accelerate", "deepspeed", "srun", "mpirun", "mpiexec"}) {
    if (program == name) return program;
  }
  const bool runs_module = command.size() > 2 && command[1] == "-m";
  for (const char* name : {"torch.distributed.run", "torch.distributed.launch", "accelerate.", "deepspeed.launcher."}) {
    if (runs_module && command[2].starts_with(name)) return command[2];
  }
  return {};
}

}  // namespace

std::string node_name(int node) { return concat("node", node); }

std::string validate(const Cluster& cluster, int gpus_per_node, const std::vector<std::string>& command) {
  if (cluster.nodes == 0) {
    if (cluster.only_rank >= 0) return "--only-rank needs the size of the world: add --nodes N";
    return cluster.tasks_per_node > 0 ? "--tasks-per-node is for simulated nodes: add --nodes N" : "";
  }
  const std::string launcher = launcher_in(command);
  if (cluster.only_rank < 0) {
    if (launcher == "srun" || launcher.starts_with("mpi"))
      return concat("--nodes takes the place of ", launcher, ": give the command that it would start on each node");
    if (const int tasks = cluster.nodes * std::max(cluster.tasks_per_node, 1); tasks > kMaxTasks)
      return concat("at most ", kMaxTasks, " tasks can run, not ", tasks,
                    ". --only-rank R plays one rank of a larger job");
    return {};
  }
  if (cluster.tasks_per_node > 0)
    return "--only-rank has one rank for each GPU, so --tasks-per-node cannot be given with it";
  if (const int world = cluster.nodes * gpus_per_node; cluster.only_rank >= world) {
    return concat("--only-rank needs a rank from 0 to ", world - 1, " for ", report::counted(cluster.nodes, "node"),
                  " of ", report::counted(gpus_per_node, "GPU"), ", not ", cluster.only_rank);
  }
  return launcher.empty() ? "" : concat("--only-rank starts the rank itself: give the script without ", launcher);
}

std::vector<Task> tasks_of(const Cluster& cluster, int gpus_per_node) {
  const bool is_alone = cluster.only_rank >= 0;
  const int per_node = is_alone ? gpus_per_node : std::max(cluster.tasks_per_node, 1);
  const int total = cluster.nodes * per_node;
  const std::string port = free_port();
  const std::string names = cluster.nodes == 1 ? node_name(0) : concat("node[0-", cluster.nodes - 1, ']');
  const std::string spread = cluster.nodes == 1 ? concat(per_node) : concat(per_node, "(x", cluster.nodes, ')');
  std::vector<Task> tasks;
  for (int rank = is_alone ? cluster.only_rank : 0; rank < (is_alone ? cluster.only_rank + 1 : total); ++rank) {
    const int node = rank / per_node, local = rank % per_node;
    Task& task = tasks.emplace_back(Task{node, {}});
    const auto set = [&task](std::initializer_list<const char*> variables, const auto& value) {
      for (const char* name : variables) task.variables.emplace_back(name, concat(value));
    };
    set({"SLURM_JOB_ID", "SLURM_JOBID"}, getpid());
    set({"SLURM_JOB_NAME"}, "devguard");
    set({"SLURM_STEP_ID", "SLURM_STEPID"}, 0);
    set({"SLURM_JOB_NODELIST", "SLURM_NODELIST", "SLURM_STEP_NODELIST"}, names);
    set({"SLURM_JOB_NUM_NODES", "SLURM_NNODES", "SLURM_STEP_NUM_NODES", "PET_NNODES", "DEVGUARD_NODES"}, cluster.nodes);
    set({"SLURM_NODEID", "PET_NODE_RANK", "NODE_RANK", "DEVGUARD_SIM_NODE"}, node);
    set({"SLURMD_NODENAME", "HOSTNAME", "NCCL_HOSTID", "DEVGUARD_NODE_NAME"}, node_name(node));
    set({"SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP_NUM_TASKS"}, total);
    set({"SLURM_NTASKS_PER_NODE"}, per_node);
    set({"SLURM_TASKS_PER_NODE", "SLURM_STEP_TASKS_PER_NODE"}, spread);
    set({"SLURM_PROCID"}, rank);
    set({"SLURM_LOCALID"}, local);
    set({"SLURM_GPUS_ON_NODE", "SLURM_GPUS_PER_NODE"}, gpus_per_node);
    set({"MASTER_ADDR", "PET_MASTER_ADDR", "SLURM_LAUNCH_NODE_IPADDR"}, "127.0.0.1");
    set({"MASTER_PORT", "PET_MASTER_PORT"}, port);
    set({"GLOO_SOCKET_IFNAME"}, "lo");
    if (!is_alone) continue;
    set({"RANK", "ROLE_RANK"}, rank);
    set({"LOCAL_RANK"}, local);
    set({"GROUP_RANK"}, node);
    set({"WORLD_SIZE", "ROLE_WORLD_SIZE"}, total);
    set({"LOCAL_WORLD_SIZE"}, per_node);
    set({"GROUP_WORLD_SIZE"}, cluster.nodes);
    set({"TORCHELASTIC_RUN_ID"}, "none");
    set({"TORCHELASTIC_RESTART_COUNT", "TORCHELASTIC_MAX_RESTARTS"}, 0);
    set({"DEVGUARD_SIM_ONLY_RANK"}, 1);
    // Otherwise PyTorch asks several ranks of a large world for their ids.
    set({"TORCH_NCCL_RANKS_PER_ROOT"}, total + 1);
  }
  return tasks;
}

}  // namespace devguard::dryrun
