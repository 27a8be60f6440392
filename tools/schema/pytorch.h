// All that devguard's C++ relies on inside PyTorch. No other C++ file spells one of its symbols, offsets or paths.
// docs/internals/relied-on.md says how each kind is checked.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <string_view>

namespace devguard::relied {

// ---- The parts of the shim that can be switched off

enum class Part : std::uint8_t {
  kErrors,
  kExceptions,
  kOrigins,
  kStorages,
  kCalls,
  kMethods,
  kRequests,
  kResults,
  kArrays,
  kGenerators,
  kDefaultDevice,
  kBackward,
  kCollectives,
  kUniqueIds,
  kDeferredDevice,
  kLibraries,
  kFiles,
};

// Each follows "this PyTorch", in the order of Part.
inline constexpr std::array kLosses{
    "raises its errors in an unknown way: they are explained without the failed call",
    "makes its exceptions in an unknown way: errors that it raises from Python may go unexplained",
    "allocates in an unknown way: tensor origins are switched off",
    "lays its tensors out in an unknown way: tracing derived tensors back is switched off",
    "parses arguments in an unknown way: operators and the devices that they were given are not recorded",
    "defines Tensor's methods in an unknown way: indexing and methods such as neg() are not traced back",
    "describes devices in an unknown way: the device that a call was given is not recorded",
    "returns tensors in an unknown way: empty, pinned and meta tensors have no origin",
    "wraps NumPy's arrays in an unknown way: tensors from torch.from_numpy have no origin",
    "makes generators in an unknown way: they have no origin",
    "sets the default device in an unknown way: reports do not say where it was set",
    "starts backward in an unknown way: the rules that look at backward passes are switched off",
    "waits for collectives in an unknown way: such a wait may not count as a wait for the GPU",
    "shares NCCL's ids in an unknown way: a hang in a group's first collective may go unexplained",
    "keeps its current device in an unknown way: launches are judged by CUDA's current device alone",
    "has renamed its libraries: their frames and their polls of events are taken for the program's",
    "has moved some of its Python files: data loaders, checkpoints and modules get less exact advice",
};
static_assert(kLosses.size() == static_cast<std::size_t>(Part::kFiles) + 1);

// ---- Which releases and builds have a thing

struct Release {
  int major = 0;
  int minor = 0;

  auto operator<=>(const Release&) const = default;
};

enum class Build : std::uint8_t { kAny, kCuda, kDistributed };

// ---- Exported functions. They are macros because a hook's symbol has to be a literal.

#define DEVGUARD_TORCH_PROCESS_ERROR "_ZN5torch15processErrorMsgENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
#define DEVGUARD_TORCH_PROCESS_ERROR_OLD_ABI "_ZN5torch15processErrorMsgESs"
#define DEVGUARD_TORCH_REPORT_MEMORY "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define DEVGUARD_TORCH_REPORT_MEMORY_BEFORE_2_0 "_ZN3c1027reportMemoryUsageToProfilerEPvlllNS_6DeviceE"
#define DEVGUARD_TORCH_ALLOCATE_CPU "_ZN3c109alloc_cpuEm"
#define DEVGUARD_TORCH_FREE_CPU "_ZN3c108free_cpuEPv"
#define DEVGUARD_TORCH_PARSE "_ZN5torch15PythonArgParser9raw_parseEP7_objectS2_S2_PS2_"
#define DEVGUARD_TORCH_WRAP_REFERENCE "_Z16THPVariable_WrapRKN2at10TensorBaseE"
#define DEVGUARD_TORCH_WRAP_TEMPORARY "_Z16THPVariable_WrapON2at10TensorBaseE"
#define DEVGUARD_TORCH_WRAP_VALUE "_Z16THPVariable_WrapN2at10TensorBaseE"
#define DEVGUARD_TORCH_FROM_NUMPY "_ZN5torch5utils17tensor_from_numpyEP7_objectb"
#define DEVGUARD_TORCH_SET_DEFAULT_DTYPE "_ZN3c1017set_default_dtypeEN6caffe28TypeMetaE"
#define DEVGUARD_TORCH_PUSH_MODE \
  "_ZN2at4impl22PythonTorchFunctionTLS15push_onto_stackESt10shared_ptrIN3c1012SafePyObjectEE"
#define DEVGUARD_TORCH_ALLOWS_INFLIGHT "_ZN4c10d40allow_inflight_collective_as_graph_inputEv"
#define DEVGUARD_TORCH_STORE_GET "_ZN4c10d8TCPStore3getERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
#define DEVGUARD_TORCH_STORE_SET \
  "_ZN4c10d8TCPStore3setERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEERKSt6vectorIhSaIhEE"
#define DEVGUARD_TORCH_STORE_WAIT                                                                                \
  "_ZN4c10d8TCPStore4waitERKSt6vectorINSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEESaIS7_EERKNSt6chrono8" \
  "durationIlSt5ratioILl1ELl1000EEEE"
#define DEVGUARD_TORCH_GET_DEVICE "_ZN3c104cuda9GetDeviceEPa"

// What comes before the number in the store's key for an NCCL unique id: in ProcessGroupNCCL, and in its successor.
inline constexpr std::array<std::string_view, 2> kUniqueIdPrefixes{"cuda//", "/nccl_storekey_"};

struct Function {
  Part part;
  std::array<const char*, 3> symbols;  // Any one of them will do.
  Release since{};
  Build build = Build::kAny;
};

inline constexpr Function kFunctions[] = {
    {Part::kErrors, {DEVGUARD_TORCH_PROCESS_ERROR, DEVGUARD_TORCH_PROCESS_ERROR_OLD_ABI}},
    {Part::kOrigins, {DEVGUARD_TORCH_REPORT_MEMORY, DEVGUARD_TORCH_REPORT_MEMORY_BEFORE_2_0}},
    {Part::kOrigins, {DEVGUARD_TORCH_ALLOCATE_CPU}},
    {Part::kOrigins, {DEVGUARD_TORCH_FREE_CPU}},
    {Part::kCalls, {DEVGUARD_TORCH_PARSE}},
    {Part::kResults, {DEVGUARD_TORCH_WRAP_REFERENCE, DEVGUARD_TORCH_WRAP_TEMPORARY, DEVGUARD_TORCH_WRAP_VALUE}},
    {Part::kArrays, {DEVGUARD_TORCH_FROM_NUMPY}},
    {Part::kDefaultDevice, {DEVGUARD_TORCH_SET_DEFAULT_DTYPE}},
    {Part::kDefaultDevice, {DEVGUARD_TORCH_PUSH_MODE}, {2, 0}},
    {Part::kCollectives, {DEVGUARD_TORCH_ALLOWS_INFLIGHT}, {2, 6}, Build::kDistributed},
    {Part::kUniqueIds, {DEVGUARD_TORCH_STORE_GET}, {2, 7}, Build::kDistributed},
    {Part::kUniqueIds, {DEVGUARD_TORCH_STORE_SET}, {2, 7}, Build::kDistributed},
    {Part::kUniqueIds, {DEVGUARD_TORCH_STORE_WAIT}, {2, 7}, Build::kDistributed},
    {Part::kDeferredDevice, {DEVGUARD_TORCH_GET_DEVICE}, {2, 5}, Build::kCuda},
};

// ---- Byte offsets. Those into Python objects are for a build with the GIL.

// THPVariable holds a TensorImpl, in some releases after a flag.
inline constexpr int kTensorImpl = 16;
inline constexpr int kTensorImplAfterFlag = 24;
// A TensorImpl's StorageImpl, and that one's data, each follow a header whose reference counts have shrunk over time.
inline constexpr std::array kHeaderSizes{16, 24};
inline constexpr int kReferenceCount = 8;
inline constexpr int kStorageDeviceAfterHeader = 24;
inline constexpr int kStorageSizeAfterHeader = 32;
inline constexpr int kParserName = 24;   // PythonArgParser::function_name, which starts with its data pointer.
inline constexpr int kDeviceValue = 16;  // THPDevice::device
inline constexpr int kStringSize = 32;   // Of a std::string.
inline constexpr int kArrayData = 16;    // NumPy's PyArrayObject::data

// c10::DeviceType
inline constexpr std::int8_t kCpuType = 0;
inline constexpr std::int8_t kCudaType = 1;

// ---- Python names

inline constexpr const char* kExtension = "torch._C";
inline constexpr const char* kTensorModule = "torch._tensor";
inline constexpr const char* kNativeFunctions = "_VariableFunctions";  // These four are in the extension.
inline constexpr const char* kEngineClass = "_ImperativeEngine";
inline constexpr const char* kAcceleratorError = "AcceleratorError";
inline constexpr const char* kSignOfDistributed = "_c10d_init";
inline constexpr const char* kRunBackward = "run_backward";
inline constexpr const char* kCollectivesModule = "torch._C._distributed_c10d";

// Functions whose frames give a stack its role. A method's name may have its class in front.
inline constexpr std::array<std::string_view, 2> kDefaultSetters{"set_default_device", "set_default_tensor_type"};
inline constexpr std::string_view kSharesTensor = "reduce_tensor";
inline constexpr std::string_view kMovesModule = "_apply";

// ---- Python files, from the folder that holds the package

inline constexpr std::string_view kPackage = "torch";
inline constexpr std::string_view kSignOfCheckout = "nn/modules/module.py";
inline constexpr std::string_view kModulesFolder = "/torch/nn/";
inline constexpr std::string_view kLoaderFolder = "/torch/utils/data/";
inline constexpr std::string_view kSerializationFile = "/torch/serialization.py";
inline constexpr std::string_view kCollectivesFile = "/torch/distributed/distributed_c10d.py";
inline constexpr std::string_view kInputMoverFile = "/torch/distributed/utils.py";

struct File {
  std::string_view path;
  Release since{};
};

inline constexpr File kFiles[] = {
    {kModulesFolder}, {kLoaderFolder}, {kSerializationFile}, {kCollectivesFile}, {kInputMoverFile, {1, 13}}};

// ---- Libraries, by the start of their file names

inline constexpr const char* kCoreLibrary = "libc10";
inline constexpr const char* kCoreCudaLibrary = "libc10_cuda.so";
inline constexpr const char* kCpuLibrary = "libtorch_cpu";
inline constexpr const char* kCudaLibrary = "libtorch_cuda";
inline constexpr const char* kBindingsLibrary = "libtorch_python";

struct Library {
  const char* name;
  Build build = Build::kAny;
};

inline constexpr Library kLibraries[] = {
    {kCoreLibrary}, {kCpuLibrary}, {kBindingsLibrary}, {kCoreCudaLibrary, Build::kCuda}, {kCudaLibrary, Build::kCuda}};

// As shell patterns: every library that holds nothing but PyTorch.
inline constexpr const char* kLibraryPatterns[] = {"libtorch.so",        "libtorch_cpu.so", "libtorch_cuda*.so",
                                                   "libtorch_python.so", "libc10.so",       "libc10_cuda.so"};

// ---- What an extension imports from it

inline constexpr std::string_view kCoreNamespace = "_ZN3c10";
inline constexpr std::string_view kStableInterface = "aoti_torch_";
inline constexpr const char* kGetCurrentStream = "aoti_torch_get_current_cuda_stream";

// ---- How the names of its kernels start

inline constexpr std::string_view kOperatorKernels = "at::";
inline constexpr std::array<std::string_view, 4> kKernels{kOperatorKernels,
                                                          "at_cuda_detail::", "pytorch_flash::", "fmha_cutlass"};

// ---- The dry run's shortcut: a boxed kernel's view of the dispatcher

// c10::IValue::Tag
enum class Tag : std::uint32_t {
  kNone = 0,
  kTensor = 1,
  kDouble = 3,
  kComplex = 4,
  kInt = 5,
  kUnsigned = 6,
  kBool = 10,
  kString = 12,
  kList = 14,
};

// Sizes in words.
inline constexpr int kWordsBeforeListItems = 2;  // c10::detail::ListImpl
inline constexpr int kWordsAfterListItems = 2;
inline constexpr int kWordsOfKeyGuard = 4;  // At most, of c10::impl::ExcludeDispatchKeyGuard.
// An operator's dispatch table has over a hundred kernels, and those of the CPU and CUDA are among the first.
inline constexpr int kWordsToDenseKernels = 256;

// The shortcut's other functions are of PyTorch's stable C interface, and start with aoti_torch_.
inline constexpr const char* kIsConjugated = "_ZN2at6native7is_conjERKNS_6TensorE";
inline constexpr const char* kIsNegated = "_ZN2at6native6is_negERKNS_6TensorE";
inline constexpr const char* kIsZero = "_ZN2at6native14_is_zerotensorERKNS_6TensorE";
inline constexpr const char* kHasCallbacks = "_ZN2at12hasCallbacksEv";
inline constexpr const char* kExcludeKeys = "_ZN3c104impl23ExcludeDispatchKeyGuardC1ENS_14DispatchKeySetE";
inline constexpr const char* kRestoreKeys = "_ZN3c104impl23ExcludeDispatchKeyGuardD1Ev";
inline constexpr const char* kUndefinedTensor = "_ZN3c1019UndefinedTensorImpl10_singletonE";

}  // namespace devguard::relied
