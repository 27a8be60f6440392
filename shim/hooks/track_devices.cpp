#include <sys/syscall.h>
#include <unistd.h>
#include <unwind.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "shim/base/symbols.h"
#include "shim/hooks/tracking.h"
#include "shim/python/thread_starts.h"
#include "shim/report/usage.h"
#include "shim/rules/stray_context.h"
#include "shim/rules/unfinished_copy.h"
#include "shim/state/current.h"
#include "shim/state/driver.h"
#include "shim/state/ledger.h"
#include "shim/state/process_state.h"
#include "shim/state/thread_state.h"
#include "shim/state/visible_devices.h"

namespace devguard {
namespace {

// Before CUDA 12, choosing a device did not yet open it.
void note_if_open(const Call& call, int device) {
  const bool is_new = (process_state.opening.load(std::memory_order_relaxed) & device_bit(device)) == 0;
  if (is_new && driver::has_primary_context(device)) note_gpu_opened(call, device);
}

Owner owner_of_context(Word context) { return ledger().contexts.find(context).value_or(Object{}).owner; }

// A context that was opened only to look at the GPU, and closed again, is in nobody's way.
void close_context(Owner context) {
  forget_context(context);
  if (!context.known() || totals().work[context.device] != 0) return;
  if (context.context != 0 && driver::has_primary_context(context.device)) return;
  process_state.opened.fetch_and(~device_bit(context.device));
  process_state.opening.fetch_and(~device_bit(context.device));
  log_usage();
}

bool is_under_exit(const Call& call) {
  const void* exit_function = find_symbol("exit");
  return std::ranges::any_of(native_frames(call.stack().native), [&](void* frame) {
    return exit_function != nullptr && _Unwind_FindEnclosingFunction(frame) == exit_function;
  });
}

void remember_context(Word context, Owner owner, Stack origin) {
  writable_ledger().contexts.set(context, {origin, owner});
  writable_ledger().context_generation.fetch_add(1);
}

}  // namespace

void record_initialization(Call& call) {
  const bool initializes = call.entry.action == Action::kInit ||
                           (call.entry.library == Library::kRuntime && driver::device_count().has_value());
  if (!initializes || process_state.initializing.exchange(true)) return;
  process_state.initialized_at = call.stack();
  if (const char* visible = std::getenv(kVisibleDevices)) process_state.visible_devices_then = strdup(visible);
  process_state.initialized.store(true);
  // Only now can the driver say which GPU a rank has that made no CUDA call before NCCL's.
  if (call.outer != nullptr && call.outermost().entry.action == Action::kCreateCommunicator)
    before_creating_communicator(call.outermost());
}

void note_gpu_opened(const Call& call, int device) {
  const DeviceSet bit = device_bit(device);
  if ((process_state.opening.load(std::memory_order_relaxed) & bit) == bit) return;
  if ((process_state.opening.fetch_or(bit) & bit) != 0) return;
  process_state.gpus[device] = {call.stack(), uuid_text(device), call.thread.choice.where,
                                python::where_work_was_started()};
  process_state.opened.fetch_or(bit);
  log_opened_gpus();
}

Owner owner_of_new_object(const Call& call) {
  const Owner owner = current_owner(call.thread);
  note_gpu_opened(call, owner.device);
  return owner;
}

Stack origin_of_new_object(const Call& call) {
  const Stack origin = call.stack();
  if (origin.native != 0 && origin.python == python::kNoStack && is_new_thread(call.thread))
    writable_ledger().made_by_new_threads.set(origin.native, {origin});
  return origin;
}

void record_device_choice(const Call& call) {
  if (call.entry.action == Action::kSetDevice) note_if_open(call, call.number(Role::kDevice));
  if (!call.is_from_program()) return;
  DeviceChoice& choice = call.thread.choice;
  const bool is_first = !choice.where.known();
  const bool by_driver = call.entry.library == Library::kDriver;
  choice.where = call.stack();
  choice.device = by_driver ? (driver::current_device().value_or(0)) : call.number(Role::kDevice);
  choice.maybe_implicit = by_driver && is_first && choice.device == 0 && syscall(SYS_gettid) != getpid();
}

void record_device_use(const Call& call) {
  const int device = call.has(Role::kDevice) ? call.number(Role::kDevice) : current_owner(call.thread).device;
  note_if_open(call, device);
  if (const Word context = call.result()) remember_context(context, Owner::primary(device), {});
}

void record_context(const Call& call) {
  static constinit std::atomic<std::uint32_t> made{0};
  Owner owner = Owner::primary(call.number(Role::kDevice));
  owner.context = made.fetch_add(1) % UINT16_MAX + 1;
  writable_ledger().has_created_contexts.store(true);
  remember_context(call.result(), owner, call.stack());
  note_gpu_opened(call, owner.device);
  record_device_choice(call);
}

void record_device_release(const Call& call) {
  const int device = call.number(Role::kDevice);
  // NVIDIA's runtime releases its contexts as the process ends, before the verdicts on what it did with them.
  if (driver::has_primary_context(device) || is_under_exit(call)) return;
  close_context(Owner::primary(device));
  detach_copies_from_freed_memory();
}

void retire_context(const Call& call) {
  if (call.has(Role::kDevice)) return close_context(Owner::primary(call.number(Role::kDevice)));
  if (!call.has(Role::kContext)) return close_context(Owner::primary(current_owner(call.thread).device));
  const Owner owner = owner_of_context(call.word(Role::kContext));
  if (owner.context == 0) return;
  writable_ledger().contexts.erase(call.word(Role::kContext));
  close_context(owner);
}

void record_peer_access(const Call& call) {
  const Owner user = owner_of_new_object(call);
  const Owner peer =
      call.has(Role::kPeer) ? Owner::primary(call.number(Role::kPeer)) : owner_of_context(call.word(Role::kContext));
  if (user.known() && call.entry.action == Action::kEnablePeer) {
    writable_ledger().peers[user.device].fetch_or(device_bit(peer.device));
  } else if (user.known() && user.context == 0 && peer.context == 0) {
    writable_ledger().peers[user.device].fetch_and(~device_bit(peer.device));
  }
  writable_ledger().memory.touch();
  if (peer.known()) note_if_open(call, peer.device);
}

}  // namespace devguard
