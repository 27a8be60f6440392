"""Runs torchtitan's Llama 3 debug recipe on two ranks, with variable-length attention and CUDA graphs."""

import json
import os
import random
import sys
import tempfile
from pathlib import Path

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from torchtitan_recipes.tests.models.llama3 import llama3_debugmodel

os.chdir(tempfile.mkdtemp())
random.seed(0)
assets, names = Path("tests/assets"), [str(number) for number in range(100)]
for folder in ("tokenizer", "c4_test"):
    (assets / folder).mkdir(parents=True)
words = Tokenizer(models.WordLevel({name: int(name) for name in names}, unk_token="0"))
words.pre_tokenizer = pre_tokenizers.Whitespace()
words.save(str(assets / "tokenizer/tokenizer.json"))
(assets / "tokenizer/tokenizer_config.json").write_text(json.dumps({"bos_token": "1", "eos_token": "2"}))
documents = ({"text": " ".join(random.choices(names[3:], k=random.randint(40, 90)))} for _ in range(64))
(assets / "c4_test/data.json").write_text("\n".join(map(json.dumps, documents)))

config = llama3_debugmodel(seq_len=64)
config.training.steps, config.debug.seed = 4, 0
config.training.disable_cuda_graphs = "eager" in sys.argv
trainer = config.build()
losses = []
trainer.metrics_processor.log = lambda step, loss, *_, **__: losses.append(float(loss))
trainer.train()
trainer.close()
if torch.distributed.get_rank() == 0:
    print(*(f"loss {loss:.2f}" for loss in losses))
torch.distributed.destroy_process_group()
