// The functions that are one driver call in every version of the runtime.
#include "tools/simulator/runtime/forward.h"

FORWARD(kNeedsInit, cudaDeviceGetAttribute, cuDeviceGetAttribute);
FORWARD(kNeedsInit, cudaDeviceGetPCIBusId, cuDeviceGetPCIBusId);
FORWARD(kNeedsInit, cudaDeviceGetByPCIBusId, cuDeviceGetByPCIBusId);
FORWARD(kNeedsInit, cudaDeviceCanAccessPeer, cuDeviceCanAccessPeer);
FORWARD(kNeedsInit, cudaDeviceGetP2PAttribute, cuDeviceGetP2PAttribute);
FORWARD(kNeedsContext, cudaDeviceSynchronize, cuCtxSynchronize);
FORWARD(kNeedsContext, cudaDeviceSetLimit, cuCtxSetLimit);
FORWARD(kNeedsContext, cudaDeviceGetLimit, cuCtxGetLimit);
FORWARD(kNeedsContext, cudaDeviceGetCacheConfig, cuCtxGetCacheConfig);
FORWARD(kNeedsContext, cudaDeviceSetCacheConfig, cuCtxSetCacheConfig);
FORWARD(kNeedsContext, cudaDeviceGetStreamPriorityRange, cuCtxGetStreamPriorityRange);
FORWARD(kNeedsInit, cudaProfilerStart, cuProfilerStart);
FORWARD(kNeedsInit, cudaProfilerStop, cuProfilerStop);

FORWARD(kNeedsContext, cudaFree, cuMemFree_v2);
FORWARD(kNeedsInit, cudaFreeHost, cuMemFreeHost);
FORWARD(kNeedsContext, cudaHostRegister, cuMemHostRegister_v2);
FORWARD(kNeedsInit, cudaHostUnregister, cuMemHostUnregister);
FORWARD(kNeedsContext, cudaHostGetDevicePointer, cuMemHostGetDevicePointer_v2);
FORWARD(kNeedsInit, cudaHostGetFlags, cuMemHostGetFlags);
FORWARD(kNeedsContext, cudaMemGetInfo, cuMemGetInfo_v2);
FORWARD_IN_STREAM(cudaStreamAttachMemAsync, cuStreamAttachMemAsync);

FORWARD_IN_STREAM(cudaMallocAsync, cuMemAllocAsync);
FORWARD_IN_STREAM(cudaMallocFromPoolAsync, cuMemAllocFromPoolAsync);
FORWARD_IN_STREAM(cudaFreeAsync, cuMemFreeAsync);
FORWARD(kNeedsInit, cudaDeviceGetDefaultMemPool, cuDeviceGetDefaultMemPool);
FORWARD(kNeedsInit, cudaDeviceGetMemPool, cuDeviceGetMemPool);
FORWARD(kNeedsInit, cudaDeviceSetMemPool, cuDeviceSetMemPool);
FORWARD(kNeedsInit, cudaMemPoolCreate, cuMemPoolCreate);
FORWARD(kNeedsInit, cudaMemPoolDestroy, cuMemPoolDestroy);
FORWARD(kNeedsInit, cudaMemPoolTrimTo, cuMemPoolTrimTo);
FORWARD(kNeedsInit, cudaMemPoolGetAttribute, cuMemPoolGetAttribute);
FORWARD(kNeedsInit, cudaMemPoolSetAttribute, cuMemPoolSetAttribute);
FORWARD(kNeedsInit, cudaMemPoolGetAccess, cuMemPoolGetAccess);
FORWARD(kNeedsInit, cudaMemPoolSetAccess, cuMemPoolSetAccess);

FORWARD(kNeedsContext, cudaIpcGetMemHandle, cuIpcGetMemHandle);
FORWARD(kNeedsContext, cudaIpcOpenMemHandle, cuIpcOpenMemHandle_v2);
FORWARD(kNeedsContext, cudaIpcCloseMemHandle, cuIpcCloseMemHandle);
FORWARD(kNeedsContext, cudaIpcGetEventHandle, cuIpcGetEventHandle);
FORWARD(kNeedsContext, cudaIpcOpenEventHandle, cuIpcOpenEventHandle);

FORWARD(kNeedsContext, cudaStreamCreateWithFlags, cuStreamCreate);
FORWARD(kNeedsContext, cudaStreamCreateWithPriority, cuStreamCreateWithPriority);
FORWARD(kNeedsInit, cudaStreamDestroy, cuStreamDestroy_v2);
FORWARD_IN_STREAM(cudaStreamGetPriority, cuStreamGetPriority);
FORWARD_IN_STREAM(cudaStreamGetFlags, cuStreamGetFlags);
FORWARD_IN_STREAM(cudaStreamGetId, cuStreamGetId);
FORWARD_IN_STREAM(cudaStreamGetDevice, cuStreamGetDevice);
FORWARD_IN_STREAM(cudaStreamQuery, cuStreamQuery);
FORWARD_IN_STREAM(cudaStreamSynchronize, cuStreamSynchronize);
FORWARD_IN_STREAM(cudaStreamWaitEvent, cuStreamWaitEvent);
FORWARD_IN_STREAM(cudaStreamAddCallback, cuStreamAddCallback);
FORWARD_IN_STREAM(cudaLaunchHostFunc, cuLaunchHostFunc);
FORWARD_IN_STREAM(cudaLaunchHostFunc_v2, cuLaunchHostFunc_v2);
FORWARD_IN_STREAM(cudaMemcpyWithAttributesAsync, cuMemcpyWithAttributesAsync);
FORWARD_IN_STREAM(cudaMemcpy3DWithAttributesAsync, cuMemcpy3DWithAttributesAsync);

FORWARD(kNeedsContext, cudaEventCreateWithFlags, cuEventCreate);
FORWARD(kNeedsInit, cudaEventDestroy, cuEventDestroy_v2);
FORWARD(kNeedsInit, cudaEventQuery, cuEventQuery);
FORWARD(kNeedsInit, cudaEventSynchronize, cuEventSynchronize);
FORWARD(kNeedsInit, cudaEventElapsedTime, cuEventElapsedTime);
FORWARD_IN_STREAM(cudaEventRecord, cuEventRecord);
FORWARD_IN_STREAM(cudaEventRecordWithFlags, cuEventRecordWithFlags);

FORWARD_IN_STREAM(cudaStreamBeginCapture, cuStreamBeginCapture_v2);
FORWARD_IN_STREAM(cudaStreamBeginCaptureToGraph, cuStreamBeginCaptureToGraph);
FORWARD_IN_STREAM(cudaStreamEndCapture, cuStreamEndCapture);
FORWARD_IN_STREAM(cudaStreamIsCapturing, cuStreamIsCapturing);
FORWARD(kNeedsInit, cudaThreadExchangeStreamCaptureMode, cuThreadExchangeStreamCaptureMode);

FORWARD(kNeedsInit, cudaGraphCreate, cuGraphCreate);
FORWARD(kNeedsInit, cudaGraphClone, cuGraphClone);
FORWARD(kNeedsInit, cudaGraphDestroy, cuGraphDestroy);
FORWARD(kNeedsInit, cudaGraphGetId, cuGraphGetId);
FORWARD(kNeedsInit, cudaGraphAddEmptyNode, cuGraphAddEmptyNode);
FORWARD(kNeedsInit, cudaGraphAddHostNode, cuGraphAddHostNode);
FORWARD(kNeedsInit, cudaGraphAddChildGraphNode, cuGraphAddChildGraphNode);
FORWARD(kNeedsInit, cudaGraphHostNodeSetParams, cuGraphHostNodeSetParams);
FORWARD(kNeedsContext, cudaGraphMemsetNodeSetParams, cuGraphMemsetNodeSetParams);
FORWARD(kNeedsInit, cudaGraphExecHostNodeSetParams, cuGraphExecHostNodeSetParams);
FORWARD(kNeedsInit, cudaGraphExecChildGraphNodeSetParams, cuGraphExecChildGraphNodeSetParams);
FORWARD(kNeedsInit, cudaGraphNodeSetEnabled, cuGraphNodeSetEnabled);
FORWARD(kNeedsInit, cudaGraphNodeGetEnabled, cuGraphNodeGetEnabled);
FORWARD(kNeedsInit, cudaGraphDestroyNode, cuGraphDestroyNode);
FORWARD(kNeedsInit, cudaGraphGetNodes, cuGraphGetNodes);
FORWARD(kNeedsInit, cudaGraphGetRootNodes, cuGraphGetRootNodes);
FORWARD(kNeedsInit, cudaGraphNodeGetType, cuGraphNodeGetType);
FORWARD(kNeedsContext, cudaGraphInstantiateWithFlags, cuGraphInstantiateWithFlags);
FORWARD_IN_STREAM(cudaGraphInstantiateWithParams, cuGraphInstantiateWithParams);
FORWARD_IN_STREAM(cudaGraphUpload, cuGraphUpload);
FORWARD_IN_STREAM(cudaGraphLaunch, cuGraphLaunch);
FORWARD(kNeedsInit, cudaGraphExecGetFlags, cuGraphExecGetFlags);
FORWARD(kNeedsInit, cudaGraphExecGetId, cuGraphExecGetId);
FORWARD(kNeedsInit, cudaGraphExecDestroy, cuGraphExecDestroy);
FORWARD(kNeedsInit, cudaDeviceGraphMemTrim, cuDeviceGraphMemTrim);
FORWARD(kNeedsInit, cudaDeviceGetGraphMemAttribute, cuDeviceGetGraphMemAttribute);
FORWARD(kNeedsInit, cudaDeviceSetGraphMemAttribute, cuDeviceSetGraphMemAttribute);
FORWARD(kNeedsInit, cudaUserObjectCreate, cuUserObjectCreate);
FORWARD(kNeedsInit, cudaUserObjectRetain, cuUserObjectRetain);
FORWARD(kNeedsInit, cudaUserObjectRelease, cuUserObjectRelease);
FORWARD(kNeedsInit, cudaGraphRetainUserObject, cuGraphRetainUserObject);
FORWARD(kNeedsInit, cudaGraphReleaseUserObject, cuGraphReleaseUserObject);

FORWARD(kNeedsInit, cudaLibraryLoadData, cuLibraryLoadData);
FORWARD(kNeedsInit, cudaLibraryLoadFromFile, cuLibraryLoadFromFile);
FORWARD(kNeedsInit, cudaLibraryUnload, cuLibraryUnload);
FORWARD(kNeedsInit, cudaLibraryGetKernel, cuLibraryGetKernel);
FORWARD(kNeedsInit, cudaLibraryGetKernelCount, cuLibraryGetKernelCount);
FORWARD(kNeedsInit, cudaLibraryEnumerateKernels, cuLibraryEnumerateKernels);
FORWARD(kNeedsContext, cudaLibraryGetGlobal, cuLibraryGetGlobal);
FORWARD(kNeedsContext, cudaLibraryGetManaged, cuLibraryGetManaged);

cudaError_t cudaStreamCreate(cudaStream_t* stream) { return cudaStreamCreateWithFlags(stream, cudaStreamDefault); }

cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, cudaEventDefault); }

cudaError_t cudaKernelSetAttributeForDevice(cudaKernel_t kernel, cudaFuncAttribute attribute, int value, int device) {
  return FORWARDER(kNeedsInit, cuKernelSetAttribute)(static_cast<CUfunction_attribute>(attribute), value, kernel,
                                                     device);
}
