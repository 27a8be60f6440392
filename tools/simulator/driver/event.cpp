#include <ctime>

#include "tools/simulator/driver/streams/capture.h"
#include "tools/simulator/driver/streams/streams.h"

namespace devguard::sim {
namespace {

void stamp(GpuEvent& event) {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  event.recorded_ms = static_cast<double>(now.tv_sec) * 1e3 + static_cast<double>(now.tv_nsec) / 1e6;
  event.point = {};
  event.progress = progress_so_far();
  // Another process's wait for it is not seen here.
  if ((event.flags & CU_EVENT_INTERPROCESS) != 0) land_earlier_writes();
}

GpuEvent& uncaptured_event(CUevent handle) {
  GpuEvent& event = events.get(handle);
  forbid_while_capturing(event);
  return event;
}

}  // namespace
}  // namespace devguard::sim

using namespace devguard::sim;

CUresult cuEventCreate(CUevent* event, unsigned flags) {
  return locked_api([&] {
    constexpr unsigned kKnown = CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS;
    require(event != nullptr && (flags & ~kKnown) == 0);
    require((flags & CU_EVENT_INTERPROCESS) == 0 || (flags & CU_EVENT_DISABLE_TIMING) != 0);
    *event = events.handle(events.create(current_context().home, flags));
  });
}

CUresult cuEventDestroy_v2(CUevent event) {
  return locked_api([&] { events.destroy(events.get(event)); });
}
EXPORT_AS(cuEventDestroy, &cuEventDestroy_v2);

CUresult cuEventRecordWithFlags(CUevent handle, CUstream stream, unsigned flags) {
  return locked_api([&] {
    GpuEvent& event = events.get(handle);
    require(event.context == stream_context(stream).home, CUDA_ERROR_INVALID_HANDLE);
    const Stream* capturing = capturing_stream(stream);
    if (capturing == nullptr) {
      const RunningWork running(stream);
      event.behind = background_before(stream);
      return stamp(event);
    }
    if ((flags & CU_EVENT_RECORD_EXTERNAL) == 0) {
      event.point = capturing->point;
      return;
    }
    submit(stream, CU_GRAPH_NODE_TYPE_EVENT_RECORD, [handle] {
      const Locked lock;
      if (GpuEvent* alive = events.find(handle)) stamp(*alive);
    });
  });
}
PER_THREAD(cuEventRecordWithFlags, ptsz);

CUresult cuEventRecord(CUevent event, CUstream stream) { return cuEventRecordWithFlags(event, stream, 0); }
PER_THREAD(cuEventRecord, ptsz);

CUresult cuStreamWaitEvent(CUstream stream, CUevent handle, unsigned flags) {
  return locked_api([&] {
    const GpuEvent& event = events.get(handle);
    if ((flags & CU_EVENT_WAIT_EXTERNAL) != 0) {
      return submit(stream, CU_GRAPH_NODE_TYPE_WAIT_EVENT, [handle] {
        const Locked lock;
        if (const GpuEvent* alive = events.find(handle)) run_behind(alive->progress);
      });
    }
    stream_context(stream);
    if (any_capture_open()) wait_in_capture(stream, event);
    const RunningWork running(stream);
    run_behind(event.progress);
    put_behind(stream, event.behind);
  });
}
PER_THREAD(cuStreamWaitEvent, ptsz);

CUresult cuEventSynchronize(CUevent event) {
  Tickets behind;
  if (any_background_work()) locked_api([&] { behind = events.get(event).behind; });
  await(behind);
  return locked_api([&] {
    wait_for(uncaptured_event(event).progress);
    report_fault();
    // Even for an event that has no part in the capture (pytorch/pytorch#104487).
    forbid_unsafe_call();
  });
}

CUresult cuEventQuery(CUevent handle) {
  return locked_api([&] {
    GpuEvent& event = uncaptured_event(handle);
    forbid_unsafe_call();
    require_ended(event.behind);
    require_ended(event.progress);
    report_fault();
  });
}

CUresult cuEventElapsedTime_v2(float* milliseconds, CUevent start_handle, CUevent end_handle) {
  return locked_api([&] {
    GpuEvent& start = uncaptured_event(start_handle);
    GpuEvent& end = uncaptured_event(end_handle);
    report_fault();
    require(start.context == end.context && start.recorded_ms >= 0 && end.recorded_ms >= 0 &&
                ((start.flags | end.flags) & CU_EVENT_DISABLE_TIMING) == 0,
            CUDA_ERROR_INVALID_HANDLE);
    require_ended(end.behind);
    require_ended(end.progress);
    require_ended(start.progress);
    deref(milliseconds) = static_cast<float>(end.recorded_ms - start.recorded_ms);
  });
}
EXPORT_AS(cuEventElapsedTime, &cuEventElapsedTime_v2);
