get_property(sonames GLOBAL PROPERTY DEVGUARD_STAND_INS)
list(TRANSFORM sonames REPLACE "(.+)" "\"\\1\",")
list(JOIN sonames "\n" rows)
file(CONFIGURE OUTPUT stand_ins.inc CONTENT "${rows}\n")

get_property(functions GLOBAL PROPERTY DEVGUARD_RUNTIME_FUNCTIONS)
list(REMOVE_DUPLICATES functions)
list(TRANSFORM functions REPLACE "(.+)" "\"\\1\",")
list(JOIN functions "\n" rows)
file(CONFIGURE OUTPUT runtime_functions.inc CONTENT "${rows}\n")

add_library(simulator_loader MODULE loader.cpp module_file.cpp static_runtime.cpp)
set_target_properties(simulator_loader PROPERTIES
  OUTPUT_NAME devguard-loader LIBRARY_OUTPUT_DIRECTORY "${DEVGUARD_PRIVATE_DIR}/simulator" LINKER_LANGUAGE C)
target_include_directories(simulator_loader PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
# This also makes it freestanding.
target_link_libraries(simulator_loader PRIVATE python_path_keeper)
add_dependencies(simulator simulator_loader)
install(TARGETS simulator_loader LIBRARY DESTINATION lib/devguard/simulator)
