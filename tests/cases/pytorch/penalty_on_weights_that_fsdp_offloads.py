# FSDP keeps the shards on the CPU between calls. Moving the model would make it refuse the next one.
# ranks: 2
# gpus: 2
# expect: error tensor-device-mismatch
# cause: offloaded-layer-bypassed
# exit: 1
# hint: ^Move it where it is used.*\.to\(total\.device\)
# avoid: model\.to\(
import os

import torch
from torch.distributed.fsdp import CPUOffload, FullyShardedDataParallel

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
torch.distributed.init_process_group("nccl")
layer, device = torch.nn.Linear(8, 8), torch.cuda.current_device()
model = FullyShardedDataParallel(layer, cpu_offload=CPUOffload(offload_params=True), device_id=device)
total = model(torch.ones(8).cuda())[:1]
for shard in model.parameters():
    total = total + shard.abs().sum(0, keepdim=True)  # SITE
