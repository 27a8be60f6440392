// stray-context: a context on a GPU that the process has no use for. The merge of the job's logs finds more of them.
#include "shim/rules/stray_context.h"

#include <algorithm>
#include <bit>

#include "shim/base/current_test.h"
#include "shim/base/hash.h"
#include "shim/inspect/advice.h"
#include "shim/output/log.h"
#include "shim/report/finding_json.h"
#include "shim/report/reporter.h"
#include "shim/report/symbolizer.h"
#include "shim/report/usage.h"
#include "shim/state/process_state.h"
#include "shim/state/thread_state.h"
#include "tools/schema/pytorch.h"

namespace devguard {
namespace {

constinit std::atomic<DeviceSet> logged{0};

bool is_where_threads_start(int device) {
  return device == 0 && !is_by_set_device(process_state.gpus[device].device_chosen_at);
}

std::string hint_for(int device) {
  const OpenedGpu& gpu = process_state.gpus[device];
  const std::vector<python::Frame> frames = python::frames_of(gpu.where.python);
  const auto passes_through = [&](std::string_view file, std::string_view function = {}) {
    return std::ranges::any_of(frames, [&](const python::Frame& frame) {
      return frame.file.ends_with(file) && frame.function.ends_with(function);
    });
  };
  if (passes_through(relied::kSerializationFile)) {
    return passes_through(relied::kCollectivesFile)
               ? "A GPU tensor inside a pickled object returns to the sender's GPU. "
                 "Move it to the CPU before sending it."
               : "A checkpoint returns to the GPU that it was saved from. Pass "
                 "map_location=\"cpu\" to torch.load, or this "
                 "rank's own device.";
  }
  if (!is_rank())
    return "Select the GPU that the work is on before this line, or hide the others with CUDA_VISIBLE_DEVICES.";
  if (frames.empty()) {
    return gpu.device_chosen_at.known()
               ? "Use only this rank's own device, or hide the others with CUDA_VISIBLE_DEVICES."
               : "Call cudaSetDevice with the local rank first, in every thread: each starts on device 0.";
  }
  if (is_where_threads_start(device) && passes_through("threading.py"))
    return how_to_select_in_thread(gpu.where.python);
  if (is_by_set_device(gpu.device_chosen_at)) {
    return "This rank has selected its GPU already, and this line names another. Write \"cuda\" with no index, or take "
           "the device from a tensor.";
  }
  return "Call torch.cuda.set_device(local_rank) before this line, since until then \"cuda\" means cuda:0, and name no "
         "fixed GPU here.";
}

Finding stray_context(int device) {
  const OpenedGpu& gpu = process_state.gpus[device];
  const std::string name = name_of(Owner::primary(device));
  Finding finding;
  finding.rule = "stray-context";
  finding.severity = is_rank() ? Severity::kWarning : Severity::kNote;
  finding.message = std::string(is_rank() ? "this rank" : "this process") + " opens a context on " + name +
                    ", which it does not work on";
  finding.hint = hint_for(device);
  finding.stack = gpu.where;
  if (is_where_threads_start(device)) add_start_of_work(finding, gpu.work_started_at);
  finding.details.emplace_back("A context holds memory on its GPU until the process ends.");
  return finding;
}

}  // namespace

void log_opened_gpus() {
  log_usage();
  const DeviceSet opened = process_state.opened.load();
  if (std::popcount(opened) < 2 || !has_own_log() || !is_rank()) return;
  for (DeviceSet rest = opened & ~logged.fetch_or(opened); rest != 0; rest &= rest - 1) {
    const int device = std::countr_zero(rest);
    JsonObject record = log_record("context").string("test", current_test());
    add_raw_finding(record.number("device", device).string("uuid", process_state.gpus[device].uuid.data()),
                    stray_context(device));
    if (const auto answer = symbolize(record.text())) append_to_log(answer->record);
  }
}

namespace {

void report_idle_gpus() {
  const DeviceSet opened = process_state.opened.load();
  if (std::popcount(opened) < 2) return;
  const Totals sum = totals();
  DeviceSet idle = opened & ~process_state.in_communicators.load();
  for (int device = 0; device < kMaxDevices; ++device) {
    if (sum.work[device] != 0) idle &= ~device_bit(device);
  }
  // With no work anywhere, nothing shows which GPU was meant. Without a log, nobody would see a note.
  if (idle == opened || (!is_rank() && !has_own_log())) return;
  for (; idle != 0; idle &= idle - 1) {
    const int device = std::countr_zero(idle);
    report(mix(hash_text("stray-context"), device), stray_context(device));
  }
}

DEVGUARD_CHECK_AT_EXIT(report_idle_gpus);

}  // namespace
}  // namespace devguard
