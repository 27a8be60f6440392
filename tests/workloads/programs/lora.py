"""Trains PEFT's adapters on a Llama that a device_map splits over both GPUs, and merges them."""

import torch
from peft import LoraConfig, get_peft_model
from transformers import LlamaConfig, LlamaForCausalLM

torch.manual_seed(0)
config = LlamaConfig(vocab_size=100, hidden_size=32, intermediate_size=64, num_hidden_layers=2, num_attention_heads=2)
LlamaForCausalLM(config).save_pretrained("checkpoint")
first = ["model.embed_tokens", "model.rotary_emb", "model.layers.0"]
placement = {**dict.fromkeys(first, 0), **dict.fromkeys(["model.layers.1", "model.norm", "lm_head"], 1)}
base = LlamaForCausalLM.from_pretrained("checkpoint", device_map=placement)
model = get_peft_model(base, LoraConfig(r=2, target_modules=["q_proj", "v_proj"], init_lora_weights=False))
adapters = [weight for weight in model.parameters() if weight.requires_grad]
optimizer = torch.optim.AdamW(adapters)
tokens = torch.randint(100, (2, 12)).cuda()
for _ in range(3):
    loss = model(tokens, labels=tokens).loss
    for weight in adapters:
        loss = loss + 1e-3 * weight.square().sum().to(loss.device)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
merged = model.merge_and_unload()
assert merged.lm_head.weight.device.index == placement["lm_head"] and merged.device.index == 0
print("loss", loss.item())
