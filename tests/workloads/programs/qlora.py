"""Trains PEFT's adapters on a Llama that bitsandbytes has quantized to four bits."""

import torch
from peft import LoraConfig, get_peft_model, prepare_model_for_kbit_training
from transformers import BitsAndBytesConfig, LlamaConfig, LlamaForCausalLM

torch.manual_seed(0)
config = LlamaConfig(vocab_size=100, hidden_size=64, intermediate_size=128, num_hidden_layers=2, num_attention_heads=2)
LlamaForCausalLM(config).save_pretrained("checkpoint")
four_bits = BitsAndBytesConfig(
    load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True, bnb_4bit_compute_dtype=torch.bfloat16
)
base = LlamaForCausalLM.from_pretrained("checkpoint", quantization_config=four_bits, device_map={"": 0})
model = get_peft_model(prepare_model_for_kbit_training(base), LoraConfig(r=2, target_modules="all-linear"))
optimizer = torch.optim.AdamW([weight for weight in model.parameters() if weight.requires_grad], lr=0.01)
tokens = torch.randint(100, (2, 12), device=model.device)
losses = []
for _ in range(3):
    loss = model(tokens, labels=tokens).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    losses.append(loss.item())
assert losses[-1] < losses[0], losses
print("loss", losses[-1])
