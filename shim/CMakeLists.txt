if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  find_package(PkgConfig REQUIRED)
  # For its header alone: the library is opened at run time, see stacks/unwinder.cpp.
  pkg_check_modules(LIBUNWIND REQUIRED libunwind)
endif()

devguard_sanitize()

file(GLOB sources CONFIGURE_DEPENDS */*.cpp)
add_library(shim_core OBJECT ${sources})
target_include_directories(shim_core SYSTEM PRIVATE ${LIBUNWIND_INCLUDE_DIRS})
target_compile_options(shim_core PRIVATE -ftls-model=initial-exec -ffunction-sections -fdata-sections -fno-plt
  -Wno-missing-field-initializers)
# What a hook costs is mostly the cache lines that its code takes from the job, so padding does more harm than good.
target_compile_options(shim_core PRIVATE "$<$<CXX_COMPILER_ID:GNU>:-falign-jumps=1;-falign-loops=1>")
# For the same reason these are optimized together, which makes each hook one run of code.
set_source_files_properties(
  hooks/shortcuts.cpp state/descriptors.cpp state/driver.cpp tensors/block_table.cpp
  python/frames.cpp python/lasting_frame.cpp python/thread_lookup.cpp
  pytorch/hooks.cpp pytorch/origins.cpp pytorch/running_call.cpp pytorch/tensor_memory.cpp
  PROPERTIES COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-flto>")
include(pytorch/embed.cmake OPTIONAL)

add_library(shim SHARED $<TARGET_OBJECTS:shim_core>)
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/entry/exports.map")
set_target_properties(shim PROPERTIES OUTPUT_NAME devguard LINK_DEPENDS "${exports}")
target_link_libraries(shim PRIVATE devguard_schema ${CMAKE_DL_LIBS} pthread)
# A shared libstdc++ would slow every process's start, and could shadow the job's newer one.
target_link_options(shim PRIVATE -static-libstdc++ $<$<CXX_COMPILER_ID:GNU>:-flto-partition=one>
  "LINKER:--version-script=${exports},--exclude-libs,ALL,--gc-sections,--as-needed,-z,nodelete,-z,defs")

# spdlog and fmt come from their headers and stay private, because the job may have its own.
find_package(spdlog REQUIRED)
add_library(verbose MODULE output/verbose_module/module.cpp)
target_include_directories(verbose SYSTEM PRIVATE "$<TARGET_PROPERTY:spdlog::spdlog,INTERFACE_INCLUDE_DIRECTORIES>")
target_compile_definitions(verbose PRIVATE FMT_HEADER_ONLY SPDLOG_NO_TLS)
target_compile_options(verbose PRIVATE -O0 -g0)
target_link_options(verbose PRIVATE -static-libstdc++ "LINKER:--exclude-libs,ALL,--gc-sections,-Bsymbolic")
set_target_properties(verbose PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${DEVGUARD_PRIVATE_DIR}")
add_dependencies(shim verbose)

install(TARGETS verbose LIBRARY DESTINATION lib/devguard)
install(TARGETS shim LIBRARY DESTINATION lib)
