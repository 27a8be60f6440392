"""All that we rely on in PyTorch's Python code. It needs no PyTorch to load, and self_test.py checks it."""

from __future__ import annotations

import sys
from contextlib import suppress
from operator import attrgetter
from typing import Any

from ..python.stacks import Code

AUTOGRAD = Code("/torch/autograd/")
BACKWARD = Code("/torch/autograd/", ("backward", "grad", "_engine_run_backward"), ("t_outputs", "tensors", "outputs"))
CHECKPOINT_ENTRY = Code("/torch/serialization.py", (), ("key",))
COLLATION = Code("/torch/utils/data/_utils/collate.py", ("collate", "default_collate"), ("batch",))
COLLECTIVE = Code("/torch/distributed/distributed_c10d.py")
CUDA = Code("/torch/cuda/")
DEVICE_INDEX = Code("/torch/", (), ("devices", "device_ids", "target_gpus", "device_id", "device", "peer_device"))
FAKE_TENSORS = Code("/torch/_subclasses/")
LAYER = Code("/torch/nn/")
LAYER_CONSTRUCTOR = Code("/torch/nn/", ("__init__",))
LOAD = Code("/torch/serialization.py", ("load",), ("map_location",))
LOADER = Code("/torch/utils/data/")
LOADER_WORKER = Code("/torch/utils/data/_utils/worker.py", ("_worker_loop",))
LOADING = (Code("/torch/serialization.py"), Code("/torch/jit/_serialization.py"))
MAPPED_LOAD = Code("/torch/serialization.py", ("restore_location",))
# PyTorch runs these between a line and its operator while a function or dispatch mode is on.
MODE_WRAPPERS = (Code("/torch/utils/_device.py"), Code("/torch/_compile.py"), Code("/torch/_dynamo/eval_frame.py"))
MODULE_CALL = Code("/torch/nn/modules/module.py", ("_call_impl",))
MODULE_MOVE = Code("/torch/nn/modules/module.py", ("_apply",))
OPTIMIZER_CONSTRUCTOR = Code("/torch/optim/", ("__init__",))
OPTIMIZER_RESTORE = Code("/torch/optim/", ("load_state_dict",))
PARALLEL_APPLY = Code("/torch/nn/parallel/parallel_apply.py", ("parallel_apply",), ("threads",))
READS_FOR_THE_CALLER = (
    Code("/torch/_tensor_str.py", ("_vector_str", "_scalar_str")),
    Code("/torch/_tensor.py", ("__format__", "__array__")),
)
PINNING = Code("/torch/utils/data/_utils/pin_memory.py", ("pin_memory",), ("data",))
REPLICA = Code("/torch/nn/parallel/parallel_apply.py", ("_worker",))
REPLICATION = Code("/torch/nn/parallel/", ("replicate", "scatter", "scatter_map", "gather", "_to_kwargs"))
SAMPLER = Code("/torch/utils/data/sampler.py")
SAVE = Code("/torch/serialization.py", ("_save",))
SCATTER_DEVICES = Code("/torch/", (), ("devices",))
SCATTER_SIZES = Code("/torch/", (), ("chunk_sizes",))
SET_DEFAULT_TYPE = Code("/torch/", ("set_default_tensor_type",))
SET_DEVICE = Code("/torch/", ("set_device",))
SPAWNED_RANK = Code("/torch/multiprocessing/spawn.py", ("_wrap",))
TRACERS = (FAKE_TENSORS, Code("/torch/_dynamo/symbolic_convert.py"), Code("/torch/fx/"), Code("/torch/jit/_trace.py"))
TRACING = Code("/torch/_dynamo/", ("get_fake_value", "run_node"), ("node",))
WRAPPER = Code("/torch/", (), ("module",))

# The name of the file of a graph's generated code.
GRAPH_FILE = "<eval_with_key>"
# What accelerate and diffusers leave on a module that they offload, and on a model that they spread over devices.
OFFLOAD_HOOKS, DEVICE_MAP = ("_hf_hook", "_diffusers_hook"), "hf_device_map"
INNER_HOOKS = ("hooks",)
# A hook or a setting offloads if it has one of these classes, or one of these attributes is True.
OFFLOADING_CLASSES = ("CpuOffload", "CustomOffloadHook", "GroupOffloadingHook", "CPUOffloadPolicy")
OFFLOAD_SWITCHES = ("offload", "offload_params")
# The way from a module to FSDP's setting.
FSDP_STATES, FSDP_STATE_OF = "torch.distributed._composable_state", "_get_module_state"
FSDP_GROUPS, FSDP_SETTINGS = ("_fsdp_param_group", "_fsdp_param_groups"), ("cpu_offload", "offload_policy")
# The methods that bring a tensor's values to the host.
READERS = ("item", "tolist", "numpy", "__bool__", "__float__", "__int__")
# Those that may take it to another device.
MOVES = ("to", "cuda", "cpu", "type", "type_as")
# Constructors and methods that give other numbers on a GPU.
RANDOM = ("rand", "randn", "randint", "randperm", "normal")
RANDOM_FILLS = ("normal_", "uniform_", "random_", "bernoulli_", "exponential_", "geometric_", "cauchy_", "log_normal_")

# Attributes of a module.
PARAMETERS, BUFFERS, SUBMODULES, UNSAVED_BUFFERS = "_parameters", "_buffers", "_modules", "_non_persistent_buffers_set"
REPLICAS_PARAMETERS, IS_REPLICA, PRE_HOOKS = "_former_parameters", "_is_replica", "_forward_pre_hooks"
# Of weight_norm's and pruning's hooks, of an autograd node, of a typed storage, and of a loader and its iterator.
RECOMPUTED_NAMES = ("name", "_tensor_name")
SAVED_PREFIX = "_raw_saved_"
UNTYPED_STORAGE = ("_untyped_storage", "_storage")
INDEX_SAMPLER, WORKERS = "_index_sampler", "_workers"
# Where PyTorch sets those.
MODULE_FIELDS = Code("/torch/nn/modules/module.py", (), (PARAMETERS, BUFFERS, SUBMODULES, UNSAVED_BUFFERS, PRE_HOOKS))
REPLICA_FIELDS = Code("/torch/nn/parallel/replicate.py", (), (REPLICAS_PARAMETERS,))
LOADER_FIELDS = Code("/torch/utils/data/dataloader.py", (), (INDEX_SAMPLER, WORKERS))
# In torch._C: what holds the operators, and the function that refuses an optimizer's state before any operator does.
OPERATOR_HOLDERS = "TensorBase _TensorBase _VariableFunctionsClass Generator _ImperativeEngine"
OPERATOR_HOLDERS += " _nn _linalg _special _fft _sparse _nested"
GROUPING = "_group_tensors_by_device_and_dtype"
SERIALIZATION = "torch.serialization"
EXTENSION, OPTIMIZERS, LOADERS = "torch._C", "torch.optim.optimizer", "torch.utils.data.dataloader"

# Attributes of the package `torch`, with the spelling of each version.
PRIVATE = {
    "tensor": ("_C.TensorBase", "_C._TensorBase"),
    "untyped storage": ("storage._StorageBase",),
    "typed storage": ("storage.TypedStorage", "storage._TypedStorage"),
    "loss": ("nn.modules.loss._Loss",),
    "iterator with workers": ("utils.data.dataloader._MultiProcessingDataLoaderIter",),
    "parse_schema": ("_C.parse_schema",),
    "schemas": ("_C._jit_get_schemas_for_operator",),
    "default device": ("_C._get_default_device",),
    "copy": ("ops.aten._to_copy.default", "ops.aten._to_copy"),
    "no function modes": ("_C.DisableTorchFunction",),
    "no dispatch modes": ("_C._DisableTorchDispatch",),
}


def private(name: str) -> Any:
    for spelling in PRIVATE[name]:
        with suppress(AttributeError):
            return attrgetter(spelling)(sys.modules["torch"])
    return None


def without_overrides() -> Any:
    """Under it, reading a tensor does not reach a subclass or a mode of the user's."""
    return private("no function modes")()


def default_device() -> str:
    # The mode is kept by a thread-local object in newer versions, and directly in older ones.
    holder = vars(sys.modules["torch"]).get("_GLOBAL_DEVICE_CONTEXT")
    mode = getattr(holder, "device_context", holder)
    return str(getattr(mode, "device", None) or private("default device")())
