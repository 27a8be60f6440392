// The catalogue of rules: each one's id, default severity, and what `devguard rules` and SARIF say of it.
#pragma once

#include <string_view>

#include "tools/schema/severity.h"

namespace devguard {

struct RuleDescription {
  std::string_view id;
  Severity severity;
  std::string_view summary;
  std::string_view explanation;
  std::string_view example;
  std::string_view fix;
};

// A call that breaks several rules gets the finding of the first.
inline constexpr RuleDescription kRules[] = {
    {"tensor-device-mismatch", Severity::kError,
     "PyTorch refused a tensor, storage or generator because of where it lives",
     "PyTorch raises this before anything reaches CUDA, and says only where it crashed. devguard names the operands, "
     "picks the odd one out and traces it to the line that put it there. The finding stays a note if the program "
     "handles the exception.",
     "self.table = torch.randn(16, 8)   # a plain attribute: model.cuda() leaves it behind\n"
     "return x + self.table",
     "Register such tensors as buffers, keep layers in nn.ModuleList or nn.ModuleDict, give constructors "
     "device=x.device, and keep the result of tensor.to()."},
    {"invalid-device", Severity::kError, "A device index, or a plan over devices, that the visible GPUs cannot satisfy",
     "Indices count the GPUs that CUDA_VISIBLE_DEVICES leaves visible, from 0. A global rank, a physical GPU number or "
     "an index saved in a checkpoint can lie outside them.",
     "torch.cuda.set_device(int(os.environ[\"RANK\"]))   # fails on the second node",
     "Use LOCAL_RANK, or 0 where the launcher gives each process one GPU. Load checkpoints with map_location."},
    {"foreign-function", Severity::kError, "A kernel function of one context launched in another",
     "A CUfunction belongs to the context in which its module was loaded.",
     "cuCtxSetCurrent(first);\ncuModuleGetFunction(&function, module, \"scale\");\ncuCtxSetCurrent(second);\n"
     "cuLaunchKernel(function, ...);",
     "Load the module once per context, or launch a CUkernel from cuLibraryGetKernel, which serves every context."},
    {"foreign-handle", Severity::kError, "A library handle of one device or context used with another",
     "cuBLAS and cuDNN bind a handle to the device that was current when it was created.",
     "cudaSetDevice(0);\ncublasCreate(&handle);\ncudaSetDevice(1);\ncublasSgemm(handle, ...);",
     "Keep one handle per device. In a PyTorch extension, ask for at::cuda::getCurrentCUDABlasHandle() at each call."},
    {"foreign-stream", Severity::kError, "A stream of one device or context used with another",
     "A stream belongs to the context that was current when it was created. Copies may use any stream, but launches "
     "and library handles need one of their own device.",
     "cudaSetDevice(0);\ncudaStreamCreate(&stream);\ncudaSetDevice(1);\ncudnnCreate(&handle);\n"
     "cudnnSetStream(handle, stream);",
     "Keep one stream per device, and create it while that device is current."},
    {"foreign-event", Severity::kError, "An event of one device or context used with another",
     "An event can be waited on from any device, but can be recorded only in a stream of its own, and timed only "
     "against another event of its own.",
     "cudaSetDevice(0);\ncudaEventCreate(&event);\ncudaSetDevice(1);\ncudaEventRecord(event, 0);",
     "Keep event pools per device, and create each event while the stream's device is current."},
    {"foreign-pointer", Severity::kError,
     "Memory of a device that the executing device cannot reach, or that the library does not allow",
     "CUDA does not check a kernel's pointers at the launch. The kernel faults later, or its result is never written, "
     "and the error surfaces in an unrelated call. NCCL refuses another device's buffer even with peer access.",
     "cudaSetDevice(1);\ncudaMalloc(&data, size);\ncudaSetDevice(0);\nscale<<<1, 256>>>(data);",
     "Make the data's device current around the call (c10::cuda::CUDAGuard in an extension, torch.cuda.device in "
     "Python), and keep cached buffers per device."},
    {"host-pointer", Severity::kError, "Pageable host memory where device memory is needed, or the reverse",
     "Most GPUs cannot read memory from malloc, new or the stack, and the CPU cannot read memory from cudaMalloc. "
     "Pinned and managed memory are reachable from both sides and are not reported.",
     "std::vector<float> x(n);\ncublasSscal(handle, n, &alpha, x.data(), 1);",
     "Copy the data to the device, or allocate it as pinned or managed memory. For scalars, check the library's "
     "pointer mode."},
    {"duplicate-gpu", Severity::kError, "Two ranks of one communicator on one physical GPU",
     "NCCL needs a GPU for each rank. With two on one it fails or hangs when the communicator is created. GPUs are "
     "compared by UUID, so different CUDA_VISIBLE_DEVICES do not confuse the check.",
     "distributed.init_process_group(\"nccl\")\ndistributed.all_reduce(torch.ones(4).cuda())   # cuda:0 in every rank",
     "Call torch.cuda.set_device(int(os.environ[\"LOCAL_RANK\"])) first, and start no more ranks on a host than it "
     "has GPUs."},
    {"collective-mismatch", Severity::kError,
     "The ranks of a communicator disagree on a collective, or one ends without making it",
     "NCCL pairs the ranks' calls by their order alone. If they differ in kind, count, type, reduction or root, the "
     "job hangs or computes wrong results. The report compares each rank's last calls.",
     "if rank == 0:\n    distributed.all_reduce(loss)",
     "Have every rank of the group make the same calls, in the same order and with the same arguments."},
    {"collective-deadlock", Severity::kError, "Ranks wait for each other in a circle",
     "A collective ends only when all its ranks have made it, and a large send only when its receive has begun. A rank "
     "cannot get to a call that is behind one that waits.",
     "distributed.send(mine, other)   # in both ranks\ndistributed.recv(theirs, other)",
     "Use the groups in one order on every rank, and post sends and receives together."},
    {"cuda-after-fork", Severity::kError, "A forked child uses CUDA that its parent initialized",
     "CUDA's state does not survive fork. The report names the parent's line that initialized it.",
     "torch.zeros(1).cuda()\nmultiprocessing.get_context(\"fork\").Process(target=train).start()",
     "Use the spawn or forkserver start method, or fork before anything touches CUDA."},
    {"peer-pointer", Severity::kWarning,
     "All of a launch's data is on another device, and it only works because peer access is on",
     "The kernel reads everything across the bus, is not ordered with the work of the data's own device, and faults "
     "on machines whose GPUs cannot be peers. It is the usual sign of a missing device guard.",
     "y = x.to(\"cuda:1\")     # turns peer access on\nextension.scale(y)     # launches on cuda:0",
     "Make the data's device current around the launch."},
    {"memcpy-direction", Severity::kWarning, "The declared kind of a copy contradicts its pointers",
     "CUDA leaves the result undefined. It often works, until the driver or the machine changes.",
     "cudaMemcpy(host, device, size, cudaMemcpyHostToDevice);",
     "Check that the destination comes first, then correct the kind or pass cudaMemcpyDefault."},
    {"stray-context", Severity::kWarning,
     "A rank opens a context on a GPU that it does not work on, or on another rank's",
     "Each context takes hundreds of megabytes. When every rank opens one on GPU 0, that GPU runs out of memory "
     "first. Ranks that really work on several GPUs are not reported. In a single process an idle context is a note.",
     "torch.cuda.set_device(local_rank)\nstate = torch.load(\"checkpoint.pt\")   # saved from cuda:0, so it returns "
     "there",
     "Pass map_location to torch.load, and call torch.cuda.set_device before any other CUDA call, in each thread."},
    {"visible-devices-ignored", Severity::kWarning, "CUDA_VISIBLE_DEVICES changed after CUDA had read it",
     "CUDA reads the variable once. The process then used a GPU that the new value excludes. The report names the "
     "line that initialized CUDA too early.",
     "torch.cuda.is_available()\nos.environ[\"CUDA_VISIBLE_DEVICES\"] = \"1\"\ntorch.zeros(1).cuda()   # on GPU 0",
     "Set the variable outside the program, or before the first import that touches CUDA."},
    {"capture-on-other-device", Severity::kWarning,
     "A graph capture came out empty while its work ran on another device",
     "A capture records one stream. Work for another device goes to that device's stream and runs at once, so "
     "replaying the graph does nothing.",
     "with torch.cuda.graph(graph):   # captures a stream of cuda:0\n    y = model_on_gpu_1(x)",
     "Make the work's device current before the capture, and capture a stream of that device."},
    {"per-device-setup", Severity::kWarning,
     "A launch fails for want of a setting that was made on another device only",
     "A function's attributes are kept for each device. A limit that is raised once for the process holds only on the "
     "device that was current then.",
     "static auto once = cudaFuncSetAttribute(tile, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000);\n"
     "tile<<<1, 32, 60000>>>();   // fails on every other GPU",
     "Set the attribute once for each device, or before every launch."},
    {"stream-race", Severity::kWarning,
     "With --races: two streams use the same memory, one writes, and nothing orders them",
     "Streams run side by side unless an event or a wait orders them. The order is worked out from those calls, not "
     "from timing, so a run that happened to give the right numbers is reported too.",
     "with torch.cuda.stream(side):\n    batch = source.cuda(non_blocking=True)\nloss = model(batch)",
     "Make the second stream wait for the first, and call record_stream on a tensor that another stream uses."},
    {"escapes-capture", Severity::kWarning, "Work that belongs to a graph capture goes to the default stream",
     "A capture records one stream, and never the default one. Code that names no stream runs at once, on data that "
     "the "
     "captured work has not yet made, and is missing from every replay.",
     "cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);\nproduce<<<1, 64, 0, stream>>>(values);\n"
     "consume<<<1, 64>>>(values);   // not in the graph",
     "Give the work the stream that is being captured. In an extension, that is PyTorch's current stream."},
    {"unfinished-copy", Severity::kWarning,
     "The host reads or writes memory that an asynchronous copy may still be using",
     "A copy to or from pinned memory returns before it has run. Until something waits for it, its destination holds "
     "old data, and a change to its source may reach the GPU.",
     "scores = logits.to(\"cpu\", non_blocking=True)\nprint(scores.mean())",
     "Wait for the stream or an event before the host uses the memory, or make the copy a blocking one."},
    {"wrong-device-wait", Severity::kWarning,
     "A wait or a timing event is on an idle device, while the work is on another that is never waited for",
     "A wait with no device named is for the current one, and an event times the stream that it was recorded in. "
     "Either returns at once if the work is elsewhere.",
     "y = model_on_gpu_1(x)\ntorch.cuda.synchronize()   # waits for cuda:0\nprint(time.perf_counter() - start)",
     "Name the device in the wait, or make it current first."},
    {"untrained-parameter", Severity::kWarning,
     "A move cut a parameter off from its module or optimizer, so it is never updated",
     "Moving a parameter gives a new tensor. The model computes with that, while the optimizer has the old one, or "
     "neither. The loss still falls, since the other weights learn.",
     "self.scale = nn.Parameter(torch.ones(4)).cuda()",
     "Move the data before making it a parameter, or move the whole module, and build the optimizer afterwards."},
    {"discarded-move", Severity::kWarning,
     "The result of moving a named tensor is dropped, and the program goes on with the original",
     "Tensor.to and Tensor.cuda return a copy. If nothing on a GPU meets the original, no error is raised, and the "
     "work runs on the CPU.",
     "features.to(\"cuda\")\nscores = features @ features.T", "Assign the result: features = features.to(\"cuda\")."},
    {"idle-gpu", Severity::kWarning, "The process selected a GPU, and its training steps run wholly on the CPU",
     "Selecting a device moves nothing. A model that was never moved trains on the CPU, without an error.",
     "torch.cuda.set_device(0)\nmodel = Net()   # stays on the CPU",
     "Move the model before building the optimizer, and each batch in the loop."},
    {"unexplained-error", Severity::kNote,
     "An unhandled Python error mentions a device, and devguard cannot explain it",
     "The error may be a device bug of a kind that devguard does not know, or have nothing to do with where a tensor "
     "is. The note keeps the job from being summed up as having no findings.",
     "raise RuntimeError(\"this layer needs its input on a GPU\")", "Go by the error's own message and traceback."},
};

constexpr const RuleDescription* find_rule(std::string_view id) {
  for (const auto& rule : kRules) {
    if (rule.id == id) return &rule;
  }
  return nullptr;
}

// All that a check needs of its rule, so that the texts stay out of the shim.
struct Rule {
  std::string_view id;
  Severity severity;
};

// An id that is not in the catalogue does not compile.
consteval Rule rule_named(std::string_view id) { return {id, find_rule(id)->severity}; }

}  // namespace devguard
