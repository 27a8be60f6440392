devguard_sanitize(SINGLE_THREADED)
file(GLOB_RECURSE protection CONFIGURE_DEPENDS files/*.cpp network/*.cpp)
add_library(dry_run STATIC ${protection} nodes/cluster.cpp nodes/temporary_folders.cpp values/environment.cpp)
find_package(Threads REQUIRED)
target_link_libraries(dry_run PUBLIC devguard_report_base Threads::Threads)

add_library(python_path_keeper INTERFACE)
target_sources(python_path_keeper INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}/values/python_path_keeper.cpp")
target_compile_options(python_path_keeper INTERFACE
  -ffreestanding -fno-builtin -fno-exceptions -fno-stack-protector -fno-sanitize=all)
target_link_options(python_path_keeper INTERFACE -nostdlib -fno-sanitize=all LINKER:--no-undefined)

add_library(preloaded_keeper MODULE)
set_target_properties(preloaded_keeper PROPERTIES
  OUTPUT_NAME python-path LIBRARY_OUTPUT_DIRECTORY "${DEVGUARD_PRIVATE_DIR}" LINKER_LANGUAGE C)
target_link_libraries(preloaded_keeper PRIVATE python_path_keeper)
add_dependencies(dry_run preloaded_keeper)
install(TARGETS preloaded_keeper LIBRARY DESTINATION lib/devguard)

add_library(node_names MODULE nodes/node_names.cpp)
set_target_properties(node_names PROPERTIES
  OUTPUT_NAME node-names LIBRARY_OUTPUT_DIRECTORY "${DEVGUARD_PRIVATE_DIR}" LINKER_LANGUAGE C)
target_compile_options(node_names PRIVATE -fno-exceptions -fno-sanitize=all -U_FORTIFY_SOURCE)
target_link_options(node_names PRIVATE -fno-sanitize=all LINKER:--as-needed)
target_link_libraries(node_names PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(dry_run node_names)
install(TARGETS node_names LIBRARY DESTINATION lib/devguard)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/values" values/python/*.py)
foreach(source IN LISTS sources)
  configure_file("values/${source}" "${DEVGUARD_PRIVATE_DIR}/${source}" COPYONLY)
endforeach()
install(DIRECTORY values/python DESTINATION lib/devguard FILES_MATCHING PATTERN "*.py" PATTERN __pycache__ EXCLUDE)

# This is loaded into the job, which may bring an older libstdc++ than ours.
file(GLOB shortcut CONFIGURE_DEPENDS values/shortcut/*.cpp)
add_library(values_shortcut MODULE ${shortcut})
set_target_properties(values_shortcut PROPERTIES OUTPUT_NAME shortcut LIBRARY_OUTPUT_DIRECTORY "${DEVGUARD_PRIVATE_DIR}")
target_link_libraries(values_shortcut PRIVATE cuda_headers ${CMAKE_DL_LIBS})
target_link_options(values_shortcut PRIVATE -static-libstdc++ "LINKER:--exclude-libs,ALL,--gc-sections,-Bsymbolic")
add_dependencies(dry_run values_shortcut)
install(TARGETS values_shortcut LIBRARY DESTINATION lib/devguard)
