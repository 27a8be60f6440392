#include "shim/inspect/advice.h"

#include <algorithm>

#include "shim/python/thread_starts.h"
#include "shim/state/current.h"
#include "shim/state/process_state.h"
#include "shim/state/visible_devices.h"
#include "shim/tensors/tensor_blocks.h"
#include "tools/schema/frameworks.h"

namespace devguard {
namespace {

std::string kernel_argument(const AddressArgument& argument) {
  const KernelParameter* parameter = argument.parameter;
  const std::string byte = "byte " + std::to_string(argument.offset);
  if (parameter == nullptr) return byte + " of its arguments";
  std::string text = "argument " + std::to_string(parameter->index + 1);
  if (!parameter->type.empty()) text += " (" + parameter->type + ")";
  return parameter->size > sizeof(Word) ? "the pointer at " + byte + " of " + text : text;
}

std::string number_or_letter(Owner owner) { return is_rank() ? "i" : std::to_string(owner.device); }

bool runs_users_code(python::StackId stack) {
  return std::ranges::any_of(python::frames_of(stack), [](const python::Frame& frame) {
    return owner_of_python_file(frame.file) == FileOwner::kUser;
  });
}

}  // namespace

std::string runner_of(const Call& call, const Kernel* kernel) {
  if (kernel != nullptr) return kernel->name.empty() ? "a kernel" : "kernel " + kernel->name;
  return std::string(call.entry.action == Action::kQueryPointer ? "the Triton kernel" : call.outermost().entry.name());
}

void blame(Finding& finding, std::string name, Owner owner, Stack origin) {
  finding.culprit = Operand{.name = std::move(name), .device = name_of(owner), .origin = origin};
}

std::string numbas_guard(Owner owner) { return "`with cuda.gpus[" + number_or_letter(owner) + "]:`"; }

std::string name_or_role(Owner owner, const char* role) { return is_rank() ? role : name_of(owner); }

std::string call_to_select(Owner owner, const char* role) {
  return is_rank() ? std::string("cudaSetDevice with ") + role : "cudaSetDevice(" + std::to_string(owner.device) + ")";
}

std::string how_to_select(const Finding& finding, const Call& call, Owner wanted, Owner executor) {
  constexpr const char* kRole = "the device that owns it";
  const std::string device = name_or_role(wanted, kRole);
  const Owner stream =
      call.entry.action == Action::kLaunch ? ledger().streams.find(call.stream()).value_or(Object{}).owner : Owner{};
  if (stream.differs_from(wanted) && current_owner(call.thread) == wanted) return "Launch it in a stream of " + device;
  const bool is_new = is_new_thread(call.thread);
  std::string advice = is_new ? "The current device is per thread, and a new thread starts on cuda:0. " : "";
  if (wanted.context != 0 || executor.context != 0) {
    advice += "Make " + name_of(wanted) + " current first, with cuCtxSetCurrent or cuCtxPushCurrent";
  } else if (is_from_numba(finding)) {
    advice += "Make " + device + " current: put the launch inside " + numbas_guard(wanted) +
              ", or call `cuda.select_device(" + number_or_letter(wanted) + ")` before it";
  } else if (is_from_python(finding)) {
    advice += "Make " + device +
              " current around the call: `with torch.cuda.device(tensor.device):` in Python, or "
              "`c10::cuda::CUDAGuard guard(tensor.device());` in the extension";
  } else {
    const bool by_driver = call.outermost().entry.library == Library::kDriver;
    advice += "Call " + call_to_select(wanted, kRole) + (by_driver ? ", or cuCtxSetCurrent with its context," : "") +
              (is_new ? " at the start of the thread" : " first");
  }
  return stream.differs_from(wanted) ? advice + ", and launch in a stream of that device" : advice;
}

std::string how_to_mend_its_thread(const Finding& finding, const Call& call, Owner owner, Owner executor) {
  if (owner != Owner::primary(0) || !executor.is_primary() || !call.thread.choice.was_made() ||
      !ledger().made_by_new_threads.find(finding.culprit->origin.native)) {
    return {};
  }
  return "The thread that made it never selected a device, and a new thread starts on cuda:0. Call " +
         call_to_select(executor, "this rank's device") + " at the start of that thread.";
}

bool is_by_set_device(Stack choice) {
  const auto chooser = python::frames_of(choice.python, 1);
  return !chooser.empty() && chooser[0].function.starts_with("set_device");
}

void add_device_choice(Finding& finding, const Call& call) {
  if (const DeviceChoice& choice = call.thread.choice; choice.where.known()) {
    finding.related.push_back({name_of(Owner::primary(choice.device)) + " was made current", choice.where});
  } else {
    finding.details.emplace_back("This thread never set its device, so it is on cuda:0.");
  }
  if (call.thread.choice.device == 0 && !is_by_set_device(call.thread.choice.where))
    add_start_of_work(finding, python::where_work_was_started());
}

void add_start_of_work(Finding& finding, python::StackId started_at) {
  if (started_at == python::kNoStack) return;
  finding.related.push_back({"This thread's work was started", {0, started_at}});
  if (runs_users_code(finding.stack.python)) return;
  std::vector<python::Frame> frames = python::frames_of(finding.stack.python);
  std::ranges::move(python::frames_of(started_at), std::back_inserter(frames));
  finding.stack.python = python::intern_frames(frames);
}

std::string how_to_select_in_thread(python::StackId stack) {
  return std::string("A new thread starts on cuda:0, whatever its rank has selected. ") +
         (runs_users_code(stack) ? "Call torch.cuda.set_device with the rank's GPU at the start of this thread's work."
                                 : "This one runs only a library's code, so let each rank see only its own GPU, with "
                                   "CUDA_VISIBLE_DEVICES, and use cuda:0 in all of them.");
}

std::string visible_gpus(int count) {
  return count == 1 ? "1 GPU is visible" : std::to_string(count) + " GPUs are visible";
}

std::string visible_devices_setting() {
  const char* value =
      process_state.initialized.load() ? process_state.visible_devices_then : std::getenv(kVisibleDevices);
  return value != nullptr ? std::string(kVisibleDevices) + "=" + value : "";
}

Violation violation_by(const Addresses& all, const AddressArgument& argument) {
  return {whereabouts_of(argument.address).owner, all.executor, argument.position, all.kernel};
}

BlamedAddress blame_address(Finding& finding, const Call& call, const Addresses& all, const AddressArgument& argument) {
  if (argument.name != nullptr) finding.argument = argument.name;
  if (argument.parameter != nullptr) finding.argument = std::to_string(argument.parameter->index + 1);
  Whereabouts memory = whereabouts_of(argument.address);
  if (!memory.origin.known()) memory.origin = pytorch::origin_of_cpu_tensor_around(argument.address);
  BlamedAddress words{runner_of(call, all.kernel), all.kernel != nullptr ? kernel_argument(argument) : finding.argument,
                      name_of(all.executor), name_of(memory.owner), memory.owner};
  blame(finding, words.argument, memory.owner, memory.origin);
  if (all.kernel != nullptr && is_from_numba(finding))
    finding.details.emplace_back("numba passes each array as several arguments, and the number counts them all.");
  if (words.there.empty()) finding.culprit->device = "cpu";
  return words;
}

}  // namespace devguard
