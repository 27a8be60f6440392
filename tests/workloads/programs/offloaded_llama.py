"""Runs a Llama whose weights accelerate keeps off the GPU, and brings in one layer at a time."""

import torch
from accelerate import cpu_offload
from transformers import LlamaConfig, LlamaForCausalLM

torch.manual_seed(0)
config = LlamaConfig(vocab_size=100, hidden_size=32, intermediate_size=64, num_hidden_layers=2, num_attention_heads=2)
model = cpu_offload(LlamaForCausalLM(config).eval(), torch.device("cuda"))
embedding = model.get_input_embeddings()
prompt = torch.tensor([[4, 5, 6, 7]], device="cuda")
with torch.no_grad():
    tokens = model.generate(prompt, max_new_tokens=3, pad_token_id=0)
    hidden = model.model(tokens).last_hidden_state
    logits = model.lm_head(hidden + embedding(tokens[0, 0]))
    loss = torch.nn.functional.cross_entropy(logits[0, :-1], tokens[0, 1:])
assert {weight.device.type for weight in model.parameters()} == {"meta"}
print("loss", loss.item())
