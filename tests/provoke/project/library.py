"""The library under test. A line with a bug ends in a marker that names the mode which shows it."""

import torch


def positions(x):
    steps = torch.arange(x.shape[-1])  # inputs
    return x + steps


def histogram(x):
    return x.numpy().sum()  # inputs


def empty_like(x):
    return torch.zeros(x.shape)  # inputs


class Scaled(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = torch.ones(3)  # inputs

    def forward(self, x):
        return x * self.scale


def shifted(x):
    return x + torch.ones(len(x), device="cuda")  # other-gpu


def centred(x):
    return x - x.mean(-1, keepdim=True) + torch.zeros(x.shape[-1], device=x.device)


def grid(size):
    return torch.arange(float(size))


def on_host(x, score=lambda x: x):
    return score(x.cpu()) * torch.ones(len(x))


def _sample(batch):
    return batch + torch.arange(len(batch))


def noisy(x, generator):
    return x + torch.randn(x.shape, generator=generator, device=x.device)


def fit(model, loader):
    return sum(model(batch).sum() for batch in loader)


def ones_on(where):
    return torch.ones(3, device=where)


class Schedule:
    def __init__(self, steps, device=None):
        self.levels = torch.linspace(1, 2, steps, device=device)

    def scale(self, x):
        return x * self.levels


class Cache:
    def __init__(self, device="cuda"):
        self.keys = torch.zeros(3, device=device)

    def add(self, x):
        return self.keys + x


class Batch:
    def __init__(self):
        self.x = torch.ones(3)

    def to(self, device):
        moved = Batch()
        moved.x = self.x.to(device)
        return moved


class Layer(torch.nn.Linear):
    def __init__(self, width):
        super().__init__(width, width)
