"""Trains the named models on one GPU, repeatably, and writes their losses to training.json.

usage: train.py [--tiny] MODEL...
"""

import json
import os
import sys
from pathlib import Path

import torch
from torch import distributed, nn
from torch.nn import functional

TINY = "--tiny" in sys.argv
STEPS, BATCH, WIDTH, DEPTH = (4, 2, 8, 1) if TINY else (40, 32, 64, 4)
WORDS, LENGTH = 8 * WIDTH, 2 * WIDTH


class Residual(nn.Sequential):
    def __init__(self):
        layers = [(nn.Conv2d(WIDTH, WIDTH, 3, padding=1), nn.BatchNorm2d(WIDTH), nn.ReLU()) for _ in range(2)]
        super().__init__(*layers[0], *layers[1])

    def forward(self, images):
        return images + super().forward(images)


def language_model():
    layers = [nn.TransformerEncoderLayer(4 * WIDTH, 4, 16 * WIDTH, batch_first=True) for _ in range(DEPTH)]
    model = nn.Sequential(nn.Embedding(WORDS, 4 * WIDTH), *layers, nn.Linear(4 * WIDTH, WORDS)).cuda()
    return model, torch.randint(WORDS, (BATCH, LENGTH)).cuda()


def step_of(parameters, loss_of, lr=0.01):
    optimizer = torch.optim.SGD(parameters, lr=lr, momentum=0.9)

    def step():
        optimizer.zero_grad()
        loss = loss_of()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return step


def cnn(wrap=lambda model: model):
    stem = nn.Conv2d(3, WIDTH, 3, padding=1), nn.MaxPool2d(2)
    head = nn.AvgPool2d(16), nn.Flatten(), nn.Linear(WIDTH, 10)
    model = wrap(nn.Sequential(*stem, *(Residual() for _ in range(2 * DEPTH)), *head).cuda())
    images, labels = torch.randn(BATCH, 3, 32, 32).cuda(), torch.randint(10, (BATCH,)).cuda()
    assert torch.backends.cudnn.is_acceptable(images)
    return step_of(model.parameters(), lambda: functional.cross_entropy(model(images), labels), lr=0.001)


def transformer_amp():
    model, tokens = language_model()
    optimizer, scaler = torch.optim.AdamW(model.parameters()), torch.amp.GradScaler(init_scale=1024)

    def step():
        optimizer.zero_grad()
        with torch.autocast("cuda", torch.float16):
            loss = functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        return loss.detach()

    return step


def compiled():
    blocks = [(nn.Linear(4 * WIDTH, 4 * WIDTH), nn.LayerNorm(4 * WIDTH), nn.GELU()) for _ in range(DEPTH)]
    model = nn.Sequential(*(layer for block in blocks for layer in block)).cuda()
    inputs, targets = torch.randn(2, BATCH * LENGTH, 4 * WIDTH).cuda()
    loss_of = torch.compile(lambda: functional.mse_loss(model(inputs), targets), fullgraph=True)
    return step_of(model.parameters(), loss_of)


def graph():
    step, stream, captured = cnn(), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    with torch.cuda.graph(captured, stream=stream):
        loss = step()

    # The graph works on the model and the batch, which `step` keeps alive.
    def replay(step=step):
        captured.replay()
        return loss

    return replay


def math_libraries():
    """cuFFT, cuSOLVER and cuSPARSE, with one entry in each sparse row so that no order of summing matters."""
    weights = torch.randn(WIDTH, WIDTH).cuda().requires_grad_()
    identity = torch.eye(WIDTH).cuda()
    reversal = torch.eye(WIDTH).flip(0).to_sparse_csr().cuda()

    def loss_of():
        factor = torch.linalg.cholesky(weights @ weights.T + identity)
        return torch.view_as_real(torch.fft.rfft(factor + reversal @ weights.detach())).square().mean()

    return step_of([weights], loss_of, lr=0.001)


def nccl():
    distributed.init_process_group("nccl", store=distributed.HashStore(), rank=0, world_size=1)
    return cnn(nn.parallel.DistributedDataParallel)


def train(name):
    torch.manual_seed(0)
    step = globals()[name.replace("-", "_")]()
    return [step().item() for _ in range(STEPS)]


os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
torch.use_deterministic_algorithms(True)
torch.utils.deterministic.fill_uninitialized_memory = False
Path("training.json").write_text(json.dumps({name: train(name) for name in sys.argv[1 + TINY :]}))
if distributed.is_initialized():
    distributed.destroy_process_group()
