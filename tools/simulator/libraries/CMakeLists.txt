# Each library's code is compiled once, and linked under every SONAME that programs know it by.

set(declare_version "#include \"tools/simulator/libraries/support/library_version.h\"")

add_library(simulator_library_support OBJECT support/handle.cpp)
target_link_libraries(simulator_library_support PRIVATE cuda_headers)

# library_code(NAME HEADERS header... UNMODELLED status [UNDECLARED function...] SOURCES file...)
#
# Functions that the headers declare, or that UNDECLARED lists, and that SOURCES do not define, return `status`.
function(library_code name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "UNMODELLED" "HEADERS;UNDECLARED;SOURCES")
  devguard_declared_names(declared "[ *\n](${name}[A-Z][A-Za-z0-9_]+) ?\\(" ${arg_HEADERS})
  devguard_unmodelled(${name}_unmodelled.c ERROR "${arg_UNMODELLED}" PRELUDE "${declare_version}"
    NAMES ${declared} ${arg_UNDECLARED})
  add_library(simulator_${name}_code OBJECT ${arg_SOURCES} ${name}_unmodelled.c)
  target_link_libraries(simulator_${name}_code PRIVATE cuda_headers)
  # These are hundreds of tiny functions, which more effort makes slower to build and no faster.
  target_compile_options(simulator_${name}_code PRIVATE -O1 -g1)
endfunction()

# library_version(NAME MAJOR.MINOR.PATCH CUDART_VERSION [UNVERSIONED_SYMBOLS])
function(library_version name version cudart)
  string(REPLACE "." "," parts ${version})
  string(REGEX MATCH "^[0-9]+" major ${version})
  set(soname lib${name}.so.${major})
  set(symbol_version SYMBOL_VERSION ${soname})
  if(ARGN STREQUAL UNVERSIONED_SYMBOLS)
    set(symbol_version "")
  endif()
  file(CONFIGURE OUTPUT ${soname}.c
    CONTENT "${declare_version}\nconst struct LibraryVersion kLibraryVersion = {${parts}, ${cudart}};\n")
  devguard_stand_in(simulator_${name}${major} SONAME ${soname} ${symbol_version} EXPORTS "${name}*"
    SOURCES ${CMAKE_CURRENT_BINARY_DIR}/${soname}.c LIBRARIES simulator_${name}_code simulator_library_support)
endfunction()

library_code(cublas HEADERS cublas_api.h cublas.h cublasXt.h UNMODELLED 15 UNDECLARED cublasSetEnvironmentMode
  SOURCES cublas/cublas_compute.cpp cublas/cublas_handle.cpp)
library_code(cublasLt HEADERS cublasLt.h UNMODELLED 15 SOURCES cublas/cublas_lt.cpp cublas/packed_attributes.cpp)
foreach(name cublasLt cublas)
  library_version(${name} 11.11.3 11080)
  library_version(${name} 12.9.1 12090)
  library_version(${name} 13.4.3 13020)
endforeach()
# As with NVIDIA's, whoever loads cuBLAS gets cuBLASLt too.
foreach(major 11 12 13)
  target_link_libraries(simulator_cublas${major} PRIVATE -Wl,--push-state,--no-as-needed simulator_cublasLt${major} -Wl,--pop-state)
endforeach()

include(cudnn/removed_functions.cmake)
library_code(cudnn HEADERS cudnn_graph.h cudnn_ops.h cudnn_cnn.h cudnn_adv.h
  UNMODELLED "kLibraryVersion.major < 9 ? 9 : 3000" UNDECLARED ${removed_cudnn_functions}
  SOURCES cudnn/cudnn_backend.cpp cudnn/cudnn_handle.cpp cudnn/cudnn_layers.cpp cudnn/cudnn_rnn.cpp
          cudnn/cudnn_tensors.cpp cudnn/cudnn_windows.cpp cudnn/rnn_layout.cpp)
library_version(cudnn 8.9.7 11080)
# PyTorch refuses a minor version older than the one that it was built with, so this one is ahead of every release.
library_version(cudnn 9.90.0 13020)

library_code(nccl HEADERS nccl.h nccl_device/host.h UNMODELLED 3
  SOURCES nccl/background.cpp nccl/communicator.cpp nccl/group.cpp nccl/imagined.cpp nccl/local_socket.cpp
          nccl/nccl_communicators.cpp nccl/nccl_operations.cpp nccl/operation.cpp nccl/post_office.cpp
          nccl/reduction.cpp)
set_source_files_properties(nccl/reduction.cpp PROPERTIES COMPILE_OPTIONS "-O2;-fwrapv")
library_version(nccl 2.0.0 13020 UNVERSIONED_SYMBOLS)
target_link_libraries(simulator_nccl2 PRIVATE simulator_machine)

library_code(cufft HEADERS cufft.h cufftXt.h UNMODELLED 16 SOURCES math/cufft.cpp)
library_version(cufft 10.9.0 11080)
library_version(cufft 11.4.1 12090)
library_version(cufft 12.2.0 13020)

library_code(cusolver HEADERS cusolver_common.h cusolverDn.h cusolverSp.h cusolverRf.h UNMODELLED 9
  SOURCES math/cusolver.cpp)
library_version(cusolver 11.7.5 12090)
library_version(cusolver 12.2.0 13020)

library_code(cusparse HEADERS cusparse.h UNMODELLED 10 SOURCES math/cusparse.cpp)
library_version(cusparse 11.7.5 11080)
library_version(cusparse 12.7.10 13020)
