devguard_declared_names(functions "CUDARTAPI +(cuda[A-Za-z0-9_]+)"
  cuda_runtime_api.h cuda_profiler_api.h cuda_gl_interop.h cuda_egl_interop.h cuda_vdpau_interop.h)
foreach(suffix ptds ptsz)
  string(TOUPPER ${suffix} macro)
  devguard_declared_names(variants "__CUDART_API_${macro} *\\((cuda[A-Za-z0-9_]+)\\)" cuda_runtime_api.h)
  list(TRANSFORM variants APPEND _${suffix})
  list(APPEND functions ${variants})
endforeach()
list(APPEND functions __cudaGetProcAddress __cudaRegisterHostVar __cudaRegisterUnifiedTable)

# What CUDA 11 or 12 exports, the newest headers lack, and versioned.cpp does not define.
set(removed_functions
  __cudaRegisterSurface __cudaRegisterTexture cudaBindSurfaceToArray cudaBindTexture cudaBindTexture2D
  cudaBindTextureToArray cudaBindTextureToMipmappedArray cudaCreateTextureObject_v2 cudaGetSurfaceReference
  cudaGetTextureAlignmentOffset cudaGetTextureObjectTextureDesc_v2 cudaGetTextureReference cudaGraphAddNode_v2
  cudaGraphNodeGetDependentNodes_v2 cudaGraphRemoveDependencies_v2 cudaLaunchCooperativeKernelMultiDevice
  cudaProfilerInitialize cudaSetDoubleForDevice cudaSetDoubleForHost cudaSignalExternalSemaphoresAsync_v2
  cudaSignalExternalSemaphoresAsync_v2_ptsz cudaThreadGetCacheConfig cudaThreadGetLimit cudaThreadSetCacheConfig
  cudaThreadSetLimit cudaUnbindTexture cudaWaitExternalSemaphoresAsync_v2 cudaWaitExternalSemaphoresAsync_v2_ptsz)

# The loader looks for all of these in modules that have NVIDIA's runtime linked in. The rest are in the crt headers.
file(READ versioned.cpp text)
string(REGEX MATCHALL "cuda[A-Za-z0-9]+_v[0-9]" versioned_functions "${text}")
list(TRANSFORM versioned_functions APPEND _ptsz OUTPUT_VARIABLE versioned_variants)
set_property(GLOBAL PROPERTY DEVGUARD_RUNTIME_FUNCTIONS ${functions} ${removed_functions} ${versioned_functions}
  ${versioned_variants} cudaThreadExit cudaThreadSynchronize __cudaGetKernel __cudaInitModule __cudaLaunchKernel
  __cudaLaunchKernel_ptsz __cudaPopCallConfiguration __cudaPushCallConfiguration __cudaRegisterFatBinary
  __cudaRegisterFatBinaryEnd __cudaRegisterFunction __cudaRegisterManagedVar __cudaRegisterVar __cudaUnregisterFatBinary)

set(failure devguard_sim_not_supported)
devguard_unmodelled(unmodelled.c ERROR "${failure}()" PRELUDE "int ${failure}(void);" NAMES ${functions})
devguard_unmodelled(removed.c ERROR "${failure}()" PRELUDE "int ${failure}(void);" NAMES ${removed_functions})
devguard_error_names(runtime_errors.inc "(cudaSuccess|cudaError[A-Za-z0-9]+)" driver_types.h)

set(sources copy.cpp device.cpp entry_points.cpp errors.cpp forwarded.cpp launch.cpp memory.cpp registry.cpp)
include_directories("${CMAKE_CURRENT_BINARY_DIR}")

add_library(simulator_runtime_objects OBJECT ${sources} unmodelled.c)
target_link_libraries(simulator_runtime_objects PUBLIC cuda_headers)
devguard_entry_point_options(simulator_runtime_objects)

foreach(version 11.0 12 13)
  string(REGEX MATCH "^[0-9]+" major ${version})
  devguard_stand_in(simulator_runtime${major} SONAME libcudart.so.${version} SYMBOL_VERSION libcudart.so.${version}
    EXPORTS "cuda*" "__cuda*" SOURCES versioned.cpp LIBRARIES simulator_runtime_objects)
  if(major LESS 13)
    target_sources(simulator_runtime${major} PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/removed.c")
  endif()
  target_compile_definitions(simulator_runtime${major} PRIVATE RUNTIME_MAJOR=${major})
  devguard_entry_point_options(simulator_runtime${major})
endforeach()

# For programs that must link the runtime statically: nvcc -L lib/devguard/simulator finds it before NVIDIA's.
# It is one object, listed before the stubs, so that the linker never settles for a stub of a modelled function.
set(whole ${sources} versioned.cpp)
list(TRANSFORM whole REPLACE "(.+)" "#include \"tools/simulator/runtime/\\1\"")
list(JOIN whole "\n" whole)
file(CONFIGURE OUTPUT whole_runtime.cpp CONTENT "${whole}\n")
add_library(simulator_runtime_static STATIC
  "${CMAKE_CURRENT_BINARY_DIR}/whole_runtime.cpp" unmodelled.c $<TARGET_OBJECTS:simulator_common_objects>)
set_target_properties(simulator_runtime_static PROPERTIES
  OUTPUT_NAME cudart_static ARCHIVE_OUTPUT_DIRECTORY "${DEVGUARD_PRIVATE_DIR}/simulator")
target_compile_definitions(simulator_runtime_static PRIVATE
  RUNTIME_MAJOR=13 DEVGUARD_STATIC_RUNTIME UNMODELLED_VISIBILITY="hidden")
target_link_libraries(simulator_runtime_static PUBLIC cuda_headers ${CMAKE_DL_LIBS} pthread)
devguard_entry_point_options(simulator_runtime_static)
# No debug information, like NVIDIA's: its lines would pass for the program's own in a report.
target_compile_options(simulator_runtime_static PRIVATE -O1 -g0)
add_dependencies(simulator simulator_runtime_static)
install(TARGETS simulator_runtime_static ARCHIVE DESTINATION lib/devguard/simulator)
