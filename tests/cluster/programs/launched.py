"""launched.py LIBRARY: two steps on two nodes of two GPUs, as that library has them written."""

import socket
import sys

import torch
from torch.utils.data import DataLoader

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
loader = DataLoader(torch.ones(16, 4), batch_size=2)

if sys.argv[1] == "accelerate":
    from accelerate import Accelerator

    accelerator = Accelerator()
    model, optimizer, loader = accelerator.prepare(model, optimizer, loader)
    for batch in loader:
        accelerator.backward(model(batch).sum())
        optimizer.step()
elif sys.argv[1] == "lightning":
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = model

        def training_step(self, batch):
            return self.model(batch).sum()

        def configure_optimizers(self):
            return optimizer

    lightning.Trainer(devices=2, num_nodes=2, strategy="ddp", max_epochs=1, logger=False).fit(Module(), loader)
else:
    import deepspeed

    config = {"train_micro_batch_size_per_gpu": 2, "zero_allow_untested_optimizer": True}
    config["zero_optimization"] = {"stage": 2, "reduce_bucket_size": 1000, "allgather_bucket_size": 1000}
    engine = deepspeed.initialize(model=model, optimizer=optimizer, config=config)[0]
    for batch in list(loader)[:2]:
        engine.backward(engine(batch.to(engine.device)).sum())
        engine.step()
print(f"finished as one of {torch.distributed.get_world_size()} on {socket.gethostname()}\n", end="")
torch.distributed.barrier()
torch.distributed.destroy_process_group()
