# Every export follows from cudaTypedefs.h: a function's Nth signature is NAME_vN, and a per-thread variant adds its
# suffix to the name of the signature that it came with.
devguard_driver_signatures(signatures)
set(exports "")
set(previous "")
foreach(signature IN LISTS signatures)
  string(REGEX MATCH "(.+)_v[0-9]+(.*)" matched "${signature}")
  if(NOT CMAKE_MATCH_1 STREQUAL previous)
    set(previous "${CMAKE_MATCH_1}")
    set(generation 0)
    set(name "${previous}")
  endif()
  if("${CMAKE_MATCH_2}" STREQUAL "")
    math(EXPR generation "${generation} + 1")
    if(generation GREATER 1)
      set(name "${previous}_v${generation}")
    endif()
  endif()
  list(APPEND exports "${name}${CMAKE_MATCH_2}")
endforeach()
list(REMOVE_DUPLICATES exports)

set(rows ${exports})
list(TRANSFORM rows REPLACE "(.+)" "{\"\\1\", \\1},")
list(JOIN rows "\n" rows)
devguard_unmodelled(unmodelled.c ERROR 801 NAMES ${exports}
  EPILOGUE "const struct { const char* name; long (*function)(void); } devguard_sim_exports[] = {\n${rows}\n{0, 0}};")
devguard_error_names(driver_errors.inc "(CUDA_SUCCESS|CUDA_ERROR_[A-Z_0-9]+)" cuda.h)

devguard_stand_in(simulator_driver SONAME libcuda.so.1 EXPORTS "cu*" devguard_sim_primary_context devguard_sim_rehearse
    devguard_sim_rehearsal devguard_sim_reveal_pages devguard_sim_hold_back_downloads devguard_sim_start_collective
    devguard_sim_take_uncomputed devguard_sim_submit_uncomputed devguard_sim_returned_uncomputed
    devguard_sim_open_work devguard_sim_close_work "devguard_sim_await_*" devguard_sim_spares
    devguard_sim_leave_uncomputed devguard_sim_call_at_replay
  SOURCES
    base/contexts.cpp base/host_memory.cpp base/system.cpp
    memory/address_space.cpp memory/allocations.cpp memory/hidden_pages.cpp
    streams/background.cpp streams/capture.cpp streams/graphs.cpp streams/late.cpp streams/streams.cpp
    context.cpp copy.cpp device.cpp entry_points.cpp event.cpp fill.cpp function.cpp graph.cpp graph_exec.cpp
    green_context.cpp ipc.cpp launch.cpp link.cpp memory.cpp module.cpp pointer_queries.cpp pool.cpp stream.cpp
    values.cpp virtual_memory.cpp unmodelled.c
    ../../schema/signature.cpp
  LIBRARIES simulator_images simulator_machine)
target_include_directories(simulator_driver PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
devguard_entry_point_options(simulator_driver)

# What `-lcuda` finds. A linker script, because a wheel cannot hold a symbolic link.
file(CONFIGURE OUTPUT "${DEVGUARD_PRIVATE_DIR}/simulator/libcuda.so" CONTENT "INPUT(libcuda.so.1)\n")
install(FILES "${DEVGUARD_PRIVATE_DIR}/simulator/libcuda.so" DESTINATION lib/devguard/simulator)
