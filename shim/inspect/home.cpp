#include "shim/inspect/home.h"

#include <algorithm>

#include "shim/base/hash.h"
#include "shim/state/current.h"
#include "shim/state/device_choices.h"
#include "shim/tensors/tensor_blocks.h"

namespace devguard {
namespace {

// By the place and the device of an allocation, so that it holds for that line's next buffer too.
constinit HandleMap<Object> homes;

Word key_of(const Buffer& buffer) {
  return mix_all(buffer.memory.origin.native, buffer.memory.origin.python, buffer.memory.owner.device);
}

void add_launch_arguments(const Call& call, std::vector<AddressArgument>& found) {
  const Word function = call.outermost().launched;
  Word list = call.word(Role::kParameters);
  for (int position = 0; position < call.entry.parameter_count; ++position) {
    if (call.entry.parameter_name(position) == "args") list = call.words[position];  // The runtime's.
  }
  if (function == 0 || list == 0) return;
  for (const KernelParameter& parameter : kernel_of(function).parameters) {
    const Word bytes = parameter.uses_first_word ? load<Word>(list + parameter.index * sizeof(Word)) : 0;
    if (bytes != 0) found.push_back({.address = load<Word>(bytes), .parameter = &parameter});
  }
}

std::vector<Buffer> buffers_of(const Call& call, const AddressArgument& culprit) {
  std::vector<AddressArgument> arguments{culprit};
  if (call.entry.action == Action::kLaunch) add_launch_arguments(call, arguments);
  for (int position = 0; position < call.entry.parameter_count; ++position) {
    if (call.entry.roles[position] == Role::kData) arguments.push_back({call.words[position], position});
  }
  std::vector<Buffer> buffers;
  for (const AddressArgument& argument : arguments) {
    const auto is_this = [&](const Buffer& known) { return known.argument.address == argument.address; };
    if (!argument || std::ranges::any_of(buffers, is_this)) continue;
    const Whereabouts memory = whereabouts_of(argument.address);
    if (memory.owner.known() && memory.kind != MemoryKind::kShared) buffers.push_back({argument, memory});
  }
  return buffers;
}

bool is_tensor(const Buffer& buffer) { return pytorch::find_tensor_block(buffer.argument.address).has_value(); }

// Such memory is on the first GPU by default, and not by anyone's wish.
bool was_placed_by_default(const Buffer& buffer) {
  return !is_tensor(buffer) && ledger().made_before_any_choice.find(buffer.memory.origin.native).has_value();
}

}  // namespace

Home choose_home(const Call& call, Owner here, Owner there, const AddressArgument& culprit) {
  const std::vector<Buffer> buffers = buffers_of(call, culprit);
  const auto on = [&](Owner device) {
    std::vector<Buffer> found;
    std::ranges::copy_if(buffers, std::back_inserter(found),
                         [&](const Buffer& each) { return each.memory.owner == device; });
    return found;
  };
  const std::vector<Buffer> local = on(here), foreign = on(there);
  const DeviceChoice choice = standing_choice(call);
  const bool chose_here = choice.was_made() && choice.device == here.device;
  const bool chose_late = chose_here && there.device != here.device && !foreign.empty() &&
                          totals().work[there.device] == 0 && std::ranges::all_of(foreign, was_placed_by_default);

  auto lead = std::ssize(foreign) - std::ssize(local);
  // A caller's tensors say where it wants the work. Without them, so does the stream that the work was put in.
  if (call.entry.action == Action::kLaunch && call.stream() > cuda::kPerThreadStream &&
      std::ranges::none_of(buffers, is_tensor))
    lead += stream_owner(call.thread, call.stream()) == here ? -1 : 0;
  const bool chose_there = choice.was_made() && current_owner(call.thread) == there;
  Owner device = chose_late || foreign.empty() || lead < 0 || (lead == 0 && chose_here && !chose_there) ? here : there;

  for (const Buffer& buffer : buffers) {
    const Owner earlier = homes.find(key_of(buffer)).value_or(Object{}).owner;
    if (earlier != here && earlier != there) continue;
    device = earlier;
    break;
  }
  for (const Buffer& buffer : buffers) {
    if (buffer.memory.origin.known()) homes.set(key_of(buffer), {.owner = device});
  }
  return device == here ? Home{here, foreign, !local.empty(), chose_late} : Home{there, local, !foreign.empty()};
}

}  // namespace devguard
