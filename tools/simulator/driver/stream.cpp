#include "tools/simulator/driver/stream.h"

#include <cstring>

#include "tools/simulator/driver/memory/allocations.h"
#include "tools/simulator/driver/memory/hidden_pages.h"
#include "tools/simulator/driver/streams/capture.h"

namespace devguard::sim {
namespace {

void destroy(Stream& stream) {
  leave_capture(stream);
  // The legacy stream could no longer wait for it.
  if ((stream.flags & CU_STREAM_NON_BLOCKING) == 0) wait_for(stream.progress);
  streams.destroy(stream);
}

CUresult finish_stream(CUstream handle, void (*finish_background)(const Tickets&), void (*finish)(CUstream)) {
  return api([&] {
    stream_context(handle);
    forbid_while_capturing(handle);
    finish_background(background_before(handle));
    finish(handle);
    report_fault();
  });
}

template <typename Value>
CUresult write_value(CUstream stream, CUdeviceptr address, Value value) {
  return api([&] {
    require_reachable(address, sizeof value, stream_context(stream));
    submit(stream, CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, [=] {
      land_earlier_writes();
      const Revealed open(address, sizeof value);
      std::memcpy(host_view(address), &value, sizeof value);
    });
  });
}

}  // namespace

void destroy_streams_of(const Context& context) {
  forget_default_streams_of(context);
  streams.for_each([&](Stream& stream) {
    if (stream.context == &context) destroy(stream);
  });
}

void destroy_events_of(const Context& context) {
  events.for_each([&](GpuEvent& event) {
    if (event.context == &context) events.destroy(event);
  });
}

}  // namespace devguard::sim

using namespace devguard::sim;

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int priority) {
  return locked_api([&] {
    require(stream != nullptr);
    *stream = create_stream(current_context(), flags, priority);
  });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) { return cuStreamCreateWithPriority(stream, flags, 0); }

CUresult cuStreamDestroy_v2(CUstream stream) {
  return locked_api([&] { destroy(streams.get(stream)); });
}
EXPORT_AS(cuStreamDestroy, &cuStreamDestroy_v2);

CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) {
  return api([&] { deref(context) = contexts.handle(stream_context(stream)); });
}
PER_THREAD(cuStreamGetCtx, ptsz);

CUresult cuStreamGetPriority(CUstream stream, int* priority) {
  return locked_api([&] { deref(priority) = stream_of(stream).priority; });
}
PER_THREAD(cuStreamGetPriority, ptsz);

CUresult cuStreamGetFlags(CUstream stream, unsigned* flags) {
  return locked_api([&] { deref(flags) = stream_of(stream).flags; });
}
PER_THREAD(cuStreamGetFlags, ptsz);

CUresult cuStreamGetId(CUstream stream, unsigned long long* id) {
  return locked_api([&] { deref(id) = stream_of(stream).id; });
}
PER_THREAD(cuStreamGetId, ptsz);

CUresult cuStreamGetDevice(CUstream stream, CUdevice* device) {
  return api([&] {
    // The headers do not say so, but NVIDIA/cccl#9119 reports that this query ruins a capture.
    if (!is_default_stream(stream)) forbid_while_capturing(stream);
    deref(device) = stream_context(stream).device;
  });
}
PER_THREAD(cuStreamGetDevice, ptsz);

CUresult cuStreamQuery(CUstream stream) { return finish_stream(stream, require_ended, require_ended); }
PER_THREAD(cuStreamQuery, ptsz);

CUresult cuStreamSynchronize(CUstream stream) { return finish_stream(stream, await, wait_for); }
PER_THREAD(cuStreamSynchronize, ptsz);

CUresult cuStreamAddCallback(CUstream stream, CUstreamCallback callback, void* data, unsigned flags) {
  return api([&] {
    require(callback != nullptr && flags == 0);
    stream_context(stream);
    forbid_while_capturing(stream);
    await(background_before(stream));
    const RunningWork running(stream);
    land_earlier_writes();
    callback(stream, CUDA_SUCCESS, data);
  });
}
PER_THREAD(cuStreamAddCallback, ptsz);

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
  return api([&] {
    require(function != nullptr);
    submit(stream, CU_GRAPH_NODE_TYPE_HOST, [=] {
      land_earlier_writes();
      function(data);
    });
  });
}
PER_THREAD(cuLaunchHostFunc, ptsz);

CUresult cuLaunchHostFunc_v2(CUstream stream, CUhostFn function, void* data, unsigned) {
  return cuLaunchHostFunc(stream, function, data);
}
PER_THREAD(cuLaunchHostFunc_v2, ptsz);

CUresult cuStreamWriteValue32_v2(CUstream stream, CUdeviceptr address, cuuint32_t value, unsigned) {
  return write_value(stream, address, value);
}
PER_THREAD(cuStreamWriteValue32_v2, ptsz);

CUresult cuStreamWriteValue64_v2(CUstream stream, CUdeviceptr address, cuuint64_t value, unsigned) {
  return write_value(stream, address, value);
}
PER_THREAD(cuStreamWriteValue64_v2, ptsz);
