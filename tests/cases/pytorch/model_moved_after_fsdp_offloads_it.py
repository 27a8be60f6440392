# ranks: 2
# gpus: 2
# expect: error tensor-device-mismatch
# cause: moved-after-offloading
# exit: 1
# hint: ^Leave the parameters on the CPU
import os

import torch
from torch.distributed.fsdp import CPUOffloadPolicy, fully_shard

torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
torch.distributed.init_process_group("nccl")
model = torch.nn.Linear(8, 8)
fully_shard(model, offload_policy=CPUOffloadPolicy())
model.cuda()
model(torch.ones(8).cuda())  # SITE
