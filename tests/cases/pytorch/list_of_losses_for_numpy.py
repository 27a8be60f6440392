# Each step's loss is kept for a plot, and NumPy is given the whole list at the end.
# expect: error tensor-device-mismatch
# cause: call-needs-the-cpu
# exit: 1
# hint: where it is filled
# remedy: insert-move
# fix: append(loss) => append(loss.cpu())
import numpy as np
import torch

losses = []
for step in range(3):
    loss = torch.full((4,), float(step), device="cuda").mean()  # ORIGIN
    losses.append(loss)
curve = torch.from_numpy(np.asarray(losses))  # SITE
