"""Each of PyTorch's pipeline schedules, for two steps."""

import os

import torch
import torch.distributed as dist
from torch.distributed import pipelining

device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
torch.cuda.set_device(device)
dist.init_process_group("nccl")
rank, size = dist.get_rank(), dist.get_world_size()
ONE, LOOPED, V_SHAPED = [rank], [rank, rank + size], [rank, 2 * size - 1 - rank]
SCHEDULES = {
    "GPipe": ONE,
    "1F1B": ONE,
    "Interleaved1F1B": LOOPED,
    "LoopedBFS": LOOPED,
    "InterleavedZeroBubble": LOOPED,
    "ZBVZeroBubble": V_SHAPED,
    "DualPipeV": V_SHAPED,
}
# Each message is larger than NCCL buffers.
batch = torch.ones(2 * size, 140_000, 8, device=device)
for name, indices in SCHEDULES.items():
    count = size * len(indices)
    stages = [pipelining.PipelineStage(torch.nn.Linear(8, 8).to(device), index, count, device) for index in indices]
    kind = getattr(pipelining, f"Schedule{name}")
    schedule = kind(stages[0] if indices is ONE else stages, 2 * size, loss_fn=torch.nn.functional.mse_loss)
    for _ in range(2):
        schedule.step(*([batch] if 0 in indices else []), **({"target": batch} if count - 1 in indices else {}))
dist.barrier()
print("finished", rank)
dist.destroy_process_group()
