"""faults.py NAME [wrong]: a PyTorch job with one misuse of collectives, or its correct twin."""

import datetime
import os
import sys
import tempfile
import time

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

name, wrong = sys.argv[1], len(sys.argv) > 2
torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
dist.init_process_group("nccl")
rank, size = dist.get_rank(), dist.get_world_size()
value = torch.ones(4, device="cuda")


def uneven_batches():
    model = DistributedDataParallel(torch.nn.Linear(4, 4).cuda())
    for _ in range(3 + (wrong and rank == 0)):
        model(value).sum().backward()  # uneven_batches


def save_on_rank_0():
    from torch.distributed.fsdp import fully_shard

    model = fully_shard(torch.nn.Linear(4, 4).cuda())
    if rank == 0 or not wrong:
        model.weight.full_tensor().cpu()  # save_on_rank_0
    dist.barrier()


def first_collective_alone():
    group = unused_group()
    if rank == 1 or not wrong:
        dist.all_reduce(value, group=group)  # first_collective_alone


def unused_group():
    """Its communicator starts at its first collective, as every group's did in older releases."""
    options = dist.ProcessGroupNCCL.Options()
    if hasattr(options, "lazy_init"):
        options.lazy_init = True
    return dist.new_group(pg_options=options)


def unused_groups_in_opposite_orders():
    groups = [unused_group(), unused_group()]
    for group in reversed(groups) if wrong and rank == 1 else groups:
        dist.all_reduce(value, group=group)  # unused_groups_in_opposite_orders


def awaited_groups_in_opposite_orders():
    groups = [dist.new_group(), dist.new_group()]
    for group in groups:
        dist.all_reduce(value, group=group)
    for group in reversed(groups) if wrong and rank == 1 else groups:
        dist.all_reduce(value, group=group, async_op=True).wait()  # awaited_groups_in_opposite_orders


def receive_posted_early():
    """A communicator runs its operations in order, so this needs one for the messages alone."""
    group = None if wrong else dist.new_group()
    dist.all_reduce(value)
    dist.all_reduce(value, group=group)
    late = torch.zeros(4, device="cuda")
    work = dist.irecv(late, 1, group=group) if rank == 0 else None  # receive_posted_early
    dist.all_reduce(value)
    work.wait() if work else dist.send(value, 0, group=group)
    assert rank == 1 or late.tolist() == [8] * 4


def exception():
    dist.all_reduce(value)
    try:
        assert rank == 0
        dist.all_reduce(value)
        value.cpu()
    finally:
        dist.destroy_process_group()


def late_rank():
    group = dist.new_group(timeout=datetime.timedelta(seconds=3))
    dist.barrier()
    dist.all_reduce(value, group=group)
    time.sleep(1000 if rank == 0 else 0)
    dist.all_reduce(value, group=group)


def temporary_file():
    path = os.path.join(tempfile.gettempdir(), "weights-of-rank-0.pt")
    if rank == 0:
        torch.save(value, path)
    dist.barrier()
    torch.load(path)
    dist.barrier()


globals()[name]()
torch.cuda.synchronize()
dist.destroy_process_group()
