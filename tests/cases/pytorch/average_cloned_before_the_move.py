# Building the layer on the GPU would give it other weights, so the update comes to the copies.
# expect: error tensor-device-mismatch
# cause: computed-before-the-move
# exit: 1
# avoid: constructor
# remedy: insert-move
# fix: lerp_(live, => lerp_(live.to({device}),
import torch

model = torch.nn.Linear(3, 2).requires_grad_(False)
average = [weight.clone() for weight in model.parameters()]  # ORIGIN
model.cuda()
for kept, live in zip(average, model.parameters()):
    kept.lerp_(live, 0.1)  # SITE
