// A kernel in front of those in kernels.py. It rehearses and computes the plain calls, which have dense tensors on
// one GPU, without entering Python. shortcut.py loads it.
#include <dlfcn.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <optional>
#include <utility>

#include "tools/dryrun/values/shortcut/host_call.h"
#include "tools/simulator/common/private_api.h"

namespace devguard::dryrun {

// How an operator is computed. shortcut.py has the same structure.
struct Recipe {
  const torch::Kernel* cpu;       // Null if only the adapted kernel will do.
  const torch::Kernel* cpu_into;  // Of the `out=` overload, or null.
  const torch::Operator* into;
  const torch::Kernel* adapted;  // From adapted.py, or null.
  const torch::Operator* adapted_operator;
  std::uint32_t arguments, results;
  std::uint32_t written;  // A bit for each argument.
  bool returns_written, is_pointwise, is_widened, has_outs;
};

struct Interception {
  torch::Kernel python, cuda;
  bool is_computed_in_rehearsals;
  std::atomic<const Recipe*> recipe;
};

namespace {

// Found by the Python kernel's functor. The dispatch table keeps that, so that one store puts the shortcut in place.
constexpr std::size_t kSlots = 8191;
std::atomic<Interception*> interceptions[kSlots];
std::size_t interception_count = 0;

std::atomic<bool> is_paused;
std::uint64_t cpu_keys, excluded_keys;
decltype(&devguard_sim_rehearse) rehearse;
decltype(&devguard_sim_rehearsal) rehearsal;

// What this thread's adapted kernel is told, and whether it has ended without an interrupt.
thread_local std::int32_t gpu_of_call = 0;
thread_local bool may_fall_back = true;

// Takes up the rehearsal around a call again, which the call's own has ended.
struct OuterRehearsal {
  unsigned state;

  ~OuterRehearsal() {
    if ((state & kDevguardSimRehearsing) != 0) rehearse(state);
  }
};

std::atomic<Interception*>& slot_of(const void* functor) {
  for (std::size_t at = reinterpret_cast<std::uintptr_t>(functor) % kSlots;; at = (at + 1) % kSlots) {
    const Interception* found = interceptions[at].load(std::memory_order_acquire);
    if (found == nullptr || found->python.functor == functor) return interceptions[at];
  }
}

bool compute(const Recipe& recipe, const torch::Operator& op, HostCall& call, std::span<torch::Value> results,
             bool sizes_are_final) {
  const torch::ExcludedKeys backends_only(excluded_keys);
  const bool is_adapted = recipe.cpu == nullptr || (recipe.is_widened && call.has_narrow_type());
  try {
    // Some CPU kernels take a contiguous output for granted.
    torch::TensorView result;
    if (!is_adapted && recipe.cpu_into != nullptr && sizes_are_final && results[0].tag == torch::Tag::kTensor &&
        torch::is_defined(results[0]) && torch::look_at(results[0], result) &&
        (recipe.is_pointwise || result.is_contiguous()))
      return call.compute_into(*recipe.cpu_into, *recipe.into, cpu_keys, result);
    if (is_adapted) {
      gpu_of_call = call.gpu();
      may_fall_back = false;
      call.compute(*recipe.adapted, *recipe.adapted_operator, cpu_keys);
    } else {
      call.compute(*recipe.cpu, op, cpu_keys);
    }
    return recipe.returns_written || call.deliver(results, sizes_are_final);
  } catch (const std::exception&) {
    if (!std::exchange(may_fall_back, true)) throw;
    torch::note_caught_exception();
    return false;
  }
}

// The simulator's account of it. Nothing if the kernel refused the call after reading zeros, which proves no fault.
std::optional<unsigned> rehearse_call(const torch::Kernel& cuda, const torch::Operator& op, std::uint64_t keys,
                                      torch::Stack& stack) {
  rehearse(kDevguardSimRehearsing);
  try {
    cuda(op, keys, stack);
  } catch (...) {
    if ((rehearse(0) & kDevguardSimReadBack) == 0) throw;
    torch::note_caught_exception();
    return std::nullopt;
  }
  return rehearse(0);
}

bool add_all(HostCall& call, const Recipe& recipe, std::span<const torch::Value> arguments) {
  for (std::size_t at = 0; at < arguments.size(); ++at) {
    if (!call.add(arguments[at], (recipe.written >> at & 1) != 0)) return false;
  }
  return recipe.adapted == nullptr || call.gpu() >= 0;
}

// False if the call is left to Python, with the stack as it was.
bool take_shortcut(Interception& self, const Recipe& recipe, const torch::Operator& op, std::uint64_t keys,
                   torch::Stack& stack, OuterRehearsal outer) {
  const std::size_t base = stack.all().size() - recipe.arguments;
  OwnedStack arguments;  // The CUDA kernel lets go of its own.
  HostCall call, resized;
  if (!add_all(call, recipe, stack.top(recipe.arguments))) return false;
  for (const torch::Value& argument : stack.top(recipe.arguments)) arguments.push(torch::retained(argument));

  if (const std::optional<unsigned> activity = rehearse_call(self.cuda, op, keys, stack)) {
    const unsigned missed = *activity & (kDevguardSimDroppedWork | kDevguardSimReadBack);
    outer.state |= missed;
    if (missed == 0) return true;
    const bool is_ready = !recipe.has_outs || add_all(resized, recipe, arguments->all());
    if (is_ready && compute(recipe, op, recipe.has_outs ? resized : call, stack.top(recipe.results),
                            (*activity & kDevguardSimReadBack) == 0))
      return true;
  }

  // Python has to rehearse this call again, so it gets the later ones at once.
  self.recipe = nullptr;
  std::ranges::for_each(stack.all().subspan(base), torch::release);
  stack.end = std::ranges::copy(arguments->all(), stack.begin + base).out;
  arguments->end = arguments->begin;
  return false;
}

void kernel(void* functor, const torch::Operator& op, std::uint64_t keys, torch::Stack* stack) {
  Interception& self = *slot_of(functor).load(std::memory_order_acquire);
  const unsigned state = rehearsal();
  if ((state & kDevguardSimRehearsing) != 0) {
    if ((state & kDevguardSimReadsValues) != 0) return self.python(op, keys, *stack);
    if (!self.is_computed_in_rehearsals) return self.cuda(op, keys, *stack);
  }
  const Recipe* recipe = self.recipe.load(std::memory_order_acquire);
  const bool is_plain = recipe != nullptr && (state & kDevguardSimQueued) == 0 && !is_paused && !torch::has_observers();
  if (!is_plain || !take_shortcut(self, *recipe, op, keys, *stack, {state})) self.python(op, keys, *stack);
}

}  // namespace

// All that these are given by address must last as long as the process. One thread at a time may call them.
#pragma GCC visibility push(default)
extern "C" {

bool devguard_shortcut_start(void* torch_library, void* driver, std::uint64_t keys_of_cpu, std::uint64_t keys_above) {
  cpu_keys = keys_of_cpu;
  excluded_keys = keys_above;
  rehearse = reinterpret_cast<decltype(rehearse)>(dlsym(driver, "devguard_sim_rehearse"));
  rehearsal = reinterpret_cast<decltype(rehearsal)>(dlsym(driver, "devguard_sim_rehearsal"));
  return rehearse != nullptr && rehearsal != nullptr && torch::bind(torch_library);
}

// From now on the operator's calls within a rehearsal go straight to `cuda`. Null if `python` is not its kernel.
Interception* devguard_shortcut_intercept(const torch::Operator* op, const torch::Kernel* python,
                                          const torch::Kernel* cuda, bool is_computed_in_rehearsals) {
  torch::Kernel* entry = torch::find_in_table(*op, *python);
  if (entry == nullptr || ++interception_count > kSlots / 2) return nullptr;
  auto* made = new Interception{*python, *cuda, is_computed_in_rehearsals, nullptr};
  slot_of(python->functor) = made;
  std::atomic_ref(entry->function).store(kernel);
  return made;
}

void devguard_shortcut_compute(Interception* interception, const Recipe* recipe) {
  if (std::max(recipe->arguments + 1, recipe->results) <= OwnedStack::kCapacity) interception->recipe = recipe;
}

std::int32_t devguard_shortcut_gpu() { return gpu_of_call; }
void devguard_shortcut_may_fall_back(bool may) { may_fall_back = may; }

void devguard_shortcut_pause(bool paused) { is_paused = paused; }
}
#pragma GCC visibility pop

}  // namespace devguard::dryrun
