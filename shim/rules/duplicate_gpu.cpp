// duplicate-gpu: two ranks of one communicator on one physical GPU. It is said before the call, which may hang.
#include "shim/rules/duplicate_gpu.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "shim/base/rank.h"
#include "shim/inspect/advice.h"
#include "shim/state/driver.h"
#include "shim/state/gpu_claims.h"
#include "shim/state/process_state.h"
#include "shim/state/thread_state.h"

namespace devguard {
namespace {

bool ranks_may_share_a_gpu() {
  const char* setting = std::getenv("NCCL_MULTI_RANK_GPU_ENABLE");
  return setting != nullptr && std::atoi(setting) != 0;
}

std::string both_on(Owner gpu, int rank, int other) {
  return "ranks " + std::to_string(std::min(rank, other)) + " and " + std::to_string(std::max(rank, other)) +
         " of one communicator are both on " + name_of(gpu) + " (" + uuid_text(gpu.device).data() + ")";
}

void check_device_list(Inspection& inspection) {
  const Call& call = inspection.call();
  if (ranks_may_share_a_gpu()) return;
  for (int rank = 1; rank < call.number(Role::kRankCount); ++rank) {
    const Owner gpu = Owner::primary(call.listed_device(rank));
    for (int earlier = 0; earlier < rank && gpu.known(); ++earlier) {
      if (call.listed_device(earlier) != gpu.device) continue;
      return inspection.report({gpu, gpu, call.position(Role::kDeviceList)}, [&](Finding& finding) {
        finding.message = both_on(gpu, rank, earlier);
        finding.hint = "List each device once.";
      });
    }
  }
}

// Whether some rank of this host is left without a GPU, whichever it selects.
bool has_too_few(int visible) {
  const RankVariables launcher = rank_variables();
  return visible == 1 || (launcher.local_size && launcher.local_size->value > visible) ||
         (launcher.local_rank && launcher.local_rank->value >= visible);
}

// A guard of PyTorch's may have replaced the program's choice since, so the GPUs that it opened are asked too.
bool has_called_set_device(const DeviceChoice& latest) {
  for (DeviceSet rest = process_state.opened.load(); rest != 0; rest &= rest - 1) {
    if (is_by_set_device(process_state.gpus[std::countr_zero(rest)].device_chosen_at)) return true;
  }
  return is_by_set_device(latest.where);
}

// Each rank has claimed its GPU before it looks, so of two that race at least one sees the other.
void check_claims(Inspection& inspection) {
  const Call& call = inspection.call();
  const Owner gpu = inspection.executor();
  const std::optional<GpuClaim> claim = ranks_may_share_a_gpu() ? std::nullopt : claim_of(call, gpu);
  const std::optional<int> rival = claim ? find_rival(*claim) : std::nullopt;
  if (!rival) return;
  inspection.report({gpu, gpu}, [&](Finding& finding) {
    finding.message = both_on(gpu, claim->rank, *rival);
    finding.hint = duplicate_gpu_hint(is_from_pytorch(finding.stack));
    if (const std::string setting = visible_devices_setting(); !setting.empty())
      finding.details.push_back("This rank has " + setting + ".");
    add_device_choice(finding, call);
  });
}

DEVGUARD_CHECK("duplicate-gpu", kBefore, check_device_list, Action::kCreateCommunicators);
DEVGUARD_CHECK("duplicate-gpu", kBefore, check_claims, Action::kCreateCommunicator);

}  // namespace

std::string duplicate_gpu_hint(bool in_python) {
  const DeviceChoice choice = this_thread_state != nullptr ? this_thread_state->choice : DeviceChoice{};
  const bool has_selected = in_python ? has_called_set_device(choice) : choice.was_made();
  const auto local_rank = rank_variables().local_rank;
  const std::string variable = local_rank ? local_rank->name : "LOCAL_RANK";
  std::string select = in_python ? "Call torch.cuda.set_device(int(os.environ[\"" + variable +
                                       "\"])) at the start of each "
                                       "rank, before any tensor moves to a GPU, and name no fixed GPU."
                                 : "Call cudaSetDevice with the local rank" +
                                       (local_rank ? ", which is in " + variable + "," : "") +
                                       " before creating the communicator.";
  if (const int visible = driver::device_count().value_or(0); visible != 0 && has_too_few(visible)) {
    std::string advice =
        "Only " + visible_gpus(visible) + " to this rank. Start no more ranks on a host than it has GPUs";
    advice += visible_devices_setting().empty() ? "." : ", and give each rank its own in CUDA_VISIBLE_DEVICES.";
    return has_selected || visible == 1 ? advice : advice + " " + select;
  }
  if (!is_by_set_device(choice.where) && in_python && syscall(SYS_gettid) != getpid())
    return how_to_select_in_thread(python::capture_stack());
  if (!has_selected) return select;
  return std::string("This rank has selected a device already. Have every rank pass its local rank there") +
         (in_python ? ", and name no fixed GPU elsewhere: write \"cuda\" with no index." : ".");
}

}  // namespace devguard
