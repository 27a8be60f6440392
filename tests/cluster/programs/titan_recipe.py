"""torchtitan's debug model as it comes, with short sequences and few steps."""

from torchtitan_recipes.tests.models.llama3 import llama3_debugmodel


def short():
    config = llama3_debugmodel(seq_len=64)
    config.training.steps = 3
    return config
