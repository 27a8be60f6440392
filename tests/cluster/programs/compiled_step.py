"""A compiled optimizer step over 128 MiB of weights. Prints the reserved bytes, and devguard's traced functions."""

import torch
from torch._dynamo.convert_frame import input_codes

model = torch.nn.Linear(8192, 4096, bias=False).cuda()
optimizer = torch.optim.AdamW(model.parameters())
step = torch.compile(lambda: optimizer.step(), backend="eager")
for _ in range(3):
    model(torch.ones(2, 8192, device="cuda")).sum().backward()
    step()
codes = [code for reference in input_codes.seen if (code := reference()) is not None]
print(torch.cuda.max_memory_reserved(), *{code.co_name for code in codes if "devguard_dryrun" in code.co_filename})
