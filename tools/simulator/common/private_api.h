// What the simulated driver exports beyond NVIDIA's API, for other parts of the simulator.
#pragma once

#include <cuda.h>

#include <cstdint>

#pragma GCC visibility push(default)
extern "C" {

// The handle of a primary context, without starting it. CUDA 11's cudaSetDevice makes such a context current.
CUresult devguard_sim_primary_context(CUcontext* context, CUdevice device);

enum DevguardSimActivity : unsigned {
  kDevguardSimDroppedWork = 1,  // While this thread rehearsed, work was dropped.
  kDevguardSimReadBack = 2,     // While this thread rehearsed, device memory was read back.
  kDevguardSimQueued = 4,       // devguard_sim_take_uncomputed has something, from any thread.
  kDevguardSimRehearsing = 8,
  kDevguardSimReadsValues = 16,  // Until work is dropped, the rehearsal's copies give what the memory holds.
};

// Starts or ends a rehearsal on this thread, for a caller that computes the results itself. In a rehearsal every call
// is validated as usual, but nothing is written to device memory, copies from it give zeros, and kernels do not count
// as uncomputed. It lasts while the thread's activity has kDevguardSimRehearsing. Returns the activity that it
// replaces, which a rehearsal within another puts back.
unsigned devguard_sim_rehearse(unsigned new_activity);

// This thread's activity.
unsigned devguard_sim_rehearsal();

// For after the results of a rehearsal have been computed. In the late mode, what its downloads wrote to page-locked
// memory is taken out again until something waits for them.
void devguard_sim_hold_back_downloads();

// For NCCL's stand-in, before an operation runs. It comes after the stream's work and the communicator's last
// operation.
CUresult devguard_sim_start_collective(CUstream stream, const void* communicator);

struct DevguardSimOperation {
  CUstream stream;
  const void* communicator;
  int device;
};

// For NCCL's stand-in: work that may go on after its call has returned, named by a ticket. Its turn comes when the
// earlier work of its streams and communicators has been closed. A wait of -1 milliseconds has no limit, and those that
// return a number give 0 if the time ran out. A null communicator stands for all.
uint64_t devguard_sim_open_work(const DevguardSimOperation* operations, size_t count);
int devguard_sim_await_turn(uint64_t ticket, int milliseconds);
void devguard_sim_close_work(uint64_t ticket);
int devguard_sim_await_work(uint64_t ticket, int milliseconds);
void devguard_sim_await_communicator(const void* communicator, int milliseconds);

// For NCCL's stand-in: whether so many bytes are better not moved, because no values are computed.
int devguard_sim_spares(size_t bytes);

// For NCCL's stand-in: `name` has left device memory without its values.
void devguard_sim_leave_uncomputed(const char* name);

// Pops one kernel or library call that ran outside a rehearsal, with the device addresses in its arguments. Returns
// how many it stored, or -1 if there is none. They are queued from the first call of devguard_sim_rehearse on.
int devguard_sim_take_uncomputed(char* name, size_t name_size, uint64_t* addresses, int max_addresses);

// For the libraries' stand-ins: submits work that computes nothing, as a kernel launch would, captures included.
CUresult devguard_sim_submit_uncomputed(CUstream stream, const char* name, const void* const* outputs, size_t count);

// If the stream is being captured: each replay calls the function, in its turn among the graph's other work.
CUresult devguard_sim_call_at_replay(CUstream stream, void (*function)(uint64_t), uint64_t argument);

// For a stand-in that uses device memory as if it were the host's. Programs can then do so too, and not crash.
void devguard_sim_reveal_pages();

// For the libraries' stand-ins: `name` has waited for the stream, and handed the host a result that it did not compute.
void devguard_sim_returned_uncomputed(CUstream stream, const char* name);
}
#pragma GCC visibility pop
