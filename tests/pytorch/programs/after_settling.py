"""Trains until the process has settled, and then runs the program that is its argument."""

import runpy
import sys

import torch


def train():
    layer = torch.nn.Linear(4, 4).cuda()
    for _ in range(30):
        x = torch.ones(4).cuda()
        for _ in range(500):
            x = x.add(1).add(1)
        layer(x).sum().backward()


train()
sys.argv.pop(0)
runpy.run_path(sys.argv[0], run_name="__main__")
