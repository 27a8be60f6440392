add_executable(cluster_ranks ranks.cpp)
target_compile_options(cluster_ranks PRIVATE -O0)
target_link_libraries(cluster_ranks PRIVATE cuda_headers "-L${DEVGUARD_CUDA_ROOT}/lib" -lcudart simulator_nccl2)
