// Feeds the ledger from calls. The record_ functions are for calls that succeeded.
#pragma once

#include "shim/api/call.h"
#include "shim/state/owner.h"

namespace devguard {

// Devices and contexts
void record_initialization(Call& call);
void record_device_choice(const Call& call);
void record_device_use(const Call& call);
void record_context(const Call& call);
void record_device_release(const Call& call);
void retire_context(const Call& call);
void record_peer_access(const Call& call);

// The current context, which the call has opened if it was not open before.
Owner owner_of_new_object(const Call& call);
Stack origin_of_new_object(const Call& call);
void note_gpu_opened(const Call& call, int device);

// Memory
void record_allocation(Call& call);
void record_access(const Call& call);

// Other objects
void record_stream_or_event(const Call& call);
void record_function(const Call& call);
void record_handle(const Call& call);
void record_handle_setting(const Call& call);
void record_plan(const Call& call);
void record_arrays(const Call& call);
void record_descriptor(const Call& call);

// The order of work, and what that work writes to the host
void before_ordered_call(const Call& call);
void after_ordered_call(const Call& call);

// Communicators
void before_creating_communicator(Call& call);
void record_communicators(const Call& call);
Owner owner_of_communicator(const Call& call);
void abandon_communicator();
void retire_communicator(const Call& call);

// The history of collectives
void before_nccl_call(const Call& call);
void after_nccl_call(const Call& call, bool has_succeeded);
void record_stream_order(const Call& call);

}  // namespace devguard
