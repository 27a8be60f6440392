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

std::string numbas_guard(Owner owner) { return "`with cuda.gpus[" + number_or_letter(owner) + "]:`"; }

std::string name_of_buffer(const Call& call, const Buffer& buffer) {
  const AddressArgument& argument = buffer.argument;
  if (argument.parameter != nullptr) return kernel_argument(argument);
  return argument.position >= 0 ? std::string(call.entry.parameter_name(argument.position)) : "another argument";
}

// "this argument and argument 2 (float*)".
std::string list_strays(Finding& finding, const Call& call, const Home& home, Word culprit) {
  std::string list;
  for (const Buffer& stray : home.strays) {
    const bool is_culprit = stray.argument.address == culprit;
    const std::string name = name_of_buffer(call, stray);
    list += (list.empty()                    ? ""
             : &stray == &home.strays.back() ? " and "
                                             : ", ") +
            (is_culprit ? "this argument" : name);
    if (!is_culprit && stray.memory.origin.known())
      finding.related.push_back({name + " is on " + name_of(stray.memory.owner) + ", made", stray.memory.origin});
  }
  return list;
}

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
  const Dialect dialect = dialect_of(finding.stack);
  if (wanted.context != 0 || executor.context != 0) {
    advice += "Make " + name_of(wanted) + " current first, with cuCtxSetCurrent or cuCtxPushCurrent";
  } else if (dialect == Dialect::kNumba) {
    advice += "Make " + device + " current: put the launch inside " + numbas_guard(wanted) +
              ", or call `cuda.select_device(" + number_or_letter(wanted) + ")` before it";
  } else if (dialect == Dialect::kCupy) {
    advice += "Make " + device + " current around the call: `with array.device:`";
  } else if (dialect == Dialect::kPyTorch) {
    advice += "Make " + device + " current around the call: `with torch.cuda.device(tensor.device):`";
  } else if (dialect != Dialect::kCuda) {
    advice += "Make " + device + " current at the start of the extension's function: " +
              (dialect == Dialect::kExtension
                   ? "`const c10::cuda::CUDAGuard guard(tensor.device());`"
                   : "`const torch::stable::accelerator::DeviceGuard guard(tensor.get_device_index());`");
    if (is_from_python(finding)) advice += " (its caller can use `with torch.cuda.device(tensor.device):` meanwhile)";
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

std::string how_to_gather(Finding& finding, const Call& call, const Home& home, Word culprit) {
  const std::string strays = list_strays(finding, call, home, culprit);
  const std::string select = call_to_select(home.device, "the device that runs the call");
  const Dialect dialect = dialect_of(finding.stack);
  if (home.was_chosen_late && dialect == Dialect::kCuda)
    return "The memory was allocated before the program chose its GPU. Call " + select + " before allocating " + strays;
  const bool is_tensor = !home.strays.empty() && pytorch::find_tensor_block(home.strays.front().argument.address);
  const std::string advice =
      dialect == Dialect::kNumba
          ? "Put the `cuda.to_device` or `cuda.device_array` of " + strays + " inside " + numbas_guard(home.device)
      : dialect == Dialect::kCupy
          ? "Create " + strays + " inside `with cupy.cuda.Device(" + number_or_letter(home.device) + "):`"
      : is_tensor
          ? "Create " + strays + " on " + name_or_role(home.device, "the device that runs the call") +
                (dialect == Dialect::kPyTorch ? ", as with `device=other.device`"
                                              : ", as with `other.options()` in C++ or `device=other.device` in Python")
          : "Allocate " + strays + " after " + select;
  return advice + (home.has_buffers ? ", where the others are" : "") +
         ": a buffer that is cached needs one copy per device";
}

std::string and_gather(Finding& finding, const Call& call, const Home& home) {
  return home.strays.empty() ? "." : ", and allocate " + list_strays(finding, call, home, 0) + " on that device too.";
}

std::string how_to_use_current_stream(Stack stack) {
  const std::string advice = "The native code ignores PyTorch's current stream. ";
  switch (dialect_of(stack)) {
    case Dialect::kExtension:
      return advice + "Give its work `c10::cuda::getCurrentCUDAStream()`, as in `kernel<<<grid, block, 0, stream>>>`.";
    case Dialect::kStableExtension:
      return advice +
             "Give its work the stream from `aoti_torch_get_current_cuda_stream(tensor.get_device_index(), &stream)`.";
    case Dialect::kCupy:
      return advice + "Run it inside `with cupy.cuda.ExternalStream(torch.cuda.current_stream().cuda_stream):`.";
    case Dialect::kNumba:
      return advice + "Launch it in `cuda.external_stream(torch.cuda.current_stream().cuda_stream)`.";
    default:
      return advice +
             "Pass it `torch.cuda.current_stream(tensor.device).cuda_stream`, and have it put its work in that stream.";
  }
}

void offer_guard(Finding& finding, const Call& call, const Home& home) {
  const Dialect dialect = dialect_of(finding.stack);
  if (dialect < Dialect::kExtension || call.entry.action != Action::kLaunch || !home.strays.empty()) return;
  finding.fixes.push_back({.operation = dialect == Dialect::kExtension ? kGuardExtension : kGuardStableExtension,
                           .text = finding.hint,
                           .trust = trust::kAdvice,
                           .device = name_of(home.device)});
}

void add_device_choice(Finding& finding, const Call& call) {
  const DeviceChoice choice = standing_choice(call);
  if (choice.where.known()) {
    finding.related.push_back({name_of(Owner::primary(choice.device)) + " was made current", choice.where});
  } else {
    finding.details.emplace_back(call.thread.choice.where.known()
                                     ? "This thread is on cuda:0, where it started: every switch since was undone."
                                     : "This thread never set its device, so it is on cuda:0.");
  }
  if (choice.device == 0 && !is_by_set_device(choice.where))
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
  if (all.kernel != nullptr && dialect_of(finding.stack) == Dialect::kNumba)
    finding.details.emplace_back("numba passes each array as several arguments, and the number counts them all.");
  if (words.there.empty()) finding.culprit->device = "cpu";
  return words;
}

}  // namespace devguard
