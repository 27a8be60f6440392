"""Models that say how they may be split. accelerate brings each block its inputs, and no other operand."""

import torch


class Block(torch.nn.Linear):
    def forward(self, x):
        return x + super().forward(x)


class Plain(torch.nn.Module):
    _no_split_modules = ("Block",)

    def __init__(self):
        super().__init__()
        self.blocks = torch.nn.ModuleList(Block(4, 4) for _ in range(6))

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return x


class Skipping(Plain):
    def forward(self, x):
        first = self.blocks[0](x)
        second = self.blocks[1](first) * first  # split
        for block in self.blocks[2:5]:
            second = block(second)
        return self.blocks[5](second) * second  # split


class Whole(Skipping):
    _no_split_modules = None
