// A job of three ranks: ranks SCENARIO [wrong]. Each scenario is a misuse, or else its correct twin.
// It forks its ranks, except under --nodes, where each task is one.
#include <cuda_runtime_api.h>
#include <nccl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <map>
#include <string>

namespace {

constexpr size_t kLarge = 2 << 20;  // Floats, which are more than NCCL buffers.

bool is_wrong;
int rank;
int ranks = 3;
ncclComm_t world;
float* data;
cudaStream_t first_stream, second_stream;

bool is_odd_one() { return is_wrong && rank == 1; }
int next() { return (rank + 1) % ranks; }
int previous() { return (rank + ranks - 1) % ranks; }

void sum(ncclComm_t comm = world, cudaStream_t stream = first_stream) {
  ncclAllReduce(data, data, 1, ncclFloat, ncclSum, comm, stream);  // sum
}

ncclComm_t copy_of_world() {
  ncclComm_t comm = nullptr;
  ncclCommSplit(world, 0, rank, &comm, nullptr);
  return comm;
}

// `between` runs between the two collectives.
void use_two_groups(bool is_reversed, cudaStream_t later_stream, void (*between)()) {
  ncclComm_t groups[] = {copy_of_world(), copy_of_world()};
  sum(groups[is_reversed], first_stream);
  between();
  sum(groups[!is_reversed], later_stream);
}

void order_by_event() {
  cudaEvent_t event = nullptr;
  cudaEventCreate(&event);
  cudaEventRecord(event, first_stream);
  cudaStreamWaitEvent(second_stream, event);
}

void pass_round(size_t count, bool is_grouped) {
  if (is_grouped) ncclGroupStart();
  ncclSend(data, count, ncclFloat, next(), world, first_stream);  // pass_round
  ncclRecv(data + kLarge, count, ncclFloat, previous(), world, first_stream);
  if (is_grouped) ncclGroupEnd();
}

// clang-format off
const std::map<std::string, void (*)()> kScenarios = {
  {"count", [] { ncclAllReduce(data, data, is_odd_one() ? 5 : 4, ncclFloat, ncclSum, world, first_stream); }},
  {"type", [] { ncclAllGather(data, data, 4, is_odd_one() ? ncclInt32 : ncclFloat, world, first_stream); }},
  {"reduction", [] { ncclAllReduce(data, data, 4, ncclFloat, is_odd_one() ? ncclMax : ncclSum, world, first_stream); }},
  {"root", [] { ncclBcast(data, 4, ncclFloat, is_odd_one() ? 1 : 0, world, first_stream); }},
  {"extra", [] { if (is_odd_one()) ncclAllGather(data, data, 4, ncclFloat, world, first_stream); sum(); }},
  {"skipped", [] { for (int step = is_odd_one() ? 1 : 0; step < 1500; ++step) sum(); }},
  {"root_alone", [] { if (rank == 0 || !is_wrong) ncclBcast(data, 4, ncclFloat, 0, world, first_stream); }},
  {"unused_split", [] { ncclComm_t comm = copy_of_world(); if (!is_odd_one()) sum(comm); }},
  {"message_size", [] { ncclSend(data, 4, ncclFloat, next(), world, first_stream); ncclRecv(data, is_odd_one() ? 8 : 4, ncclFloat, previous(), world, first_stream); }},
  {"never_sent", [] { if (rank == 0) ncclRecv(data, 4, ncclFloat, 1, world, first_stream); if (rank == 1 && !is_wrong) ncclSend(data, 4, ncclFloat, 0, world, first_stream); }},
  {"never_joins", [] {}},
  {"groups_on_one_stream", [] { use_two_groups(is_odd_one(), first_stream, [] {}); }},
  {"groups_behind_an_event", [] { use_two_groups(is_odd_one(), second_stream, order_by_event); }},
  {"groups_behind_a_wait", [] { use_two_groups(is_odd_one(), second_stream, [] { cudaDeviceSynchronize(); }); }},
  {"sends_first", [] { pass_round(kLarge, !is_wrong); }},
  // These have no misuse.
  {"groups_side_by_side", [] { use_two_groups(rank == 1, second_stream, [] {}); }},
  {"small_sends_first", [] { pass_round(4, false); }},
  {"floats_as_bytes", [] { ncclBcast(data, rank == 0 ? 4 : 16, rank == 0 ? ncclFloat : ncclUint8, 0, world, first_stream); }},
  {"refused_call", [] { if (rank == 1) ncclBcast(data, 4, ncclFloat, ranks, world, first_stream); sum(); }},
  {"window", [] { ncclWindow_t window = nullptr; if (ncclCommWindowRegister(world, data, 4096, &window, 0) != ncclSuccess) std::abort(); sum(); ncclCommWindowDeregister(world, window); }},
  {"fails", [] { if (rank == 1) { ncclCommDestroy(world); std::exit(3); } sum(); }},
  {"is_killed", [] { if (rank == 1) raise(SIGKILL); sum(); }},
  {"is_busy", [] { while (rank == 1) pause(); sum(); }},
};
// clang-format on

int run(const std::string& scenario, ncclUniqueId id, int device) {
  cudaSetDevice(device);
  cudaMalloc(reinterpret_cast<void**>(&data), 2 * kLarge * sizeof(float));
  cudaStreamCreate(&first_stream);
  cudaStreamCreate(&second_stream);
  if (scenario == "never_joins" && is_odd_one()) return 0;
  if (ncclCommInitRank(&world, ranks, id, rank) != ncclSuccess) return 1;  // join
  float total = 1;
  cudaMemcpy(data, &total, sizeof total, cudaMemcpyHostToDevice);
  sum();
  cudaMemcpy(&total, data, sizeof total, cudaMemcpyDeviceToHost);
  if (total != static_cast<float>(ranks)) return 1;
  kScenarios.at(scenario)();
  cudaDeviceSynchronize();
  ncclCommDestroy(world);
  return 0;
}

// The tasks find the id in the working folder.
int run_as_task(const std::string& scenario) {
  rank = std::atoi(std::getenv("SLURM_PROCID"));
  ranks = std::atoi(std::getenv("SLURM_NTASKS"));
  ncclUniqueId id;
  if (rank == 0 || std::getenv("RANK") != nullptr) {
    ncclGetUniqueId(&id);
    std::ofstream("id.part").write(id.internal, sizeof id);
    std::rename("id.part", "id");
  }
  while (!std::ifstream("id").read(id.internal, sizeof id)) usleep(10'000);
  return run(scenario, id, std::atoi(std::getenv(scenario == "count" && is_wrong ? "SLURM_PROCID" : "SLURM_LOCALID")));
}

}  // namespace

int main(int argc, char** argv) {
  is_wrong = argc > 2;
  if (std::getenv("SLURM_PROCID") != nullptr) return run_as_task(argv[1]);
  ncclUniqueId id;
  ncclGetUniqueId(&id);
  for (rank = 0; rank < ranks; ++rank) {
    if (fork() != 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setenv("RANK", std::to_string(rank).c_str(), 1);
    setenv("WORLD_SIZE", std::to_string(ranks).c_str(), 1);
    return run(argv[1], id, rank);
  }
  int failures = 0;
  for (int status = 0; wait(&status) > 0;) failures += status != 0 ? 1 : 0;
  return failures == 0 ? 0 : 1;
}
