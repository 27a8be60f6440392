// The functions that nvcc's generated code calls: see crt/host_runtime.h and crt/device_functions.h.
#pragma once

#include "tools/simulator/runtime/api.h"

RUNTIME_EXPORTS
extern "C" {
void** __cudaRegisterFatBinary(void* fatbin);
void __cudaRegisterFatBinaryEnd(void** module);
void __cudaUnregisterFatBinary(void** module);
void __cudaRegisterFunction(void** module, const char* stub, char*, const char* name, int, uint3*, uint3*, dim3*, dim3*,
                            int*);
void __cudaRegisterVar(void** module, char* shadow, char*, const char* name, int, size_t, int, int);
void __cudaRegisterManagedVar(void** module, void** pointer, char*, const char* name, int, size_t, int, int);
// Their arguments are not needed.
void __cudaRegisterHostVar();
void __cudaRegisterSurface();
void __cudaRegisterTexture();
void __cudaRegisterUnifiedTable();
char __cudaInitModule(void** module);
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream);
cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, void* stream);
}
#pragma GCC visibility pop
