devguard_sanitize(SINGLE_THREADED)
# Not through pkg-config, which would ask for the development files of every library that these two use.
find_library(DEVGUARD_LIBDW dw REQUIRED)
find_library(DEVGUARD_LIBELF elf REQUIRED)

add_executable(devguard-symbolizer extension_guard.cpp frameworks.cpp main.cpp module.cpp symbolize.cpp)
target_link_libraries(devguard-symbolizer PRIVATE devguard_report_finding "${DEVGUARD_LIBDW}" "${DEVGUARD_LIBELF}")
set_target_properties(devguard-symbolizer PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${DEVGUARD_PRIVATE_DIR}")
install(TARGETS devguard-symbolizer RUNTIME DESTINATION lib/devguard)
