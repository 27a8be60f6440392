"""Fine-tunes a Llama with TRL's SFTTrainer and its default loss, which is a Triton kernel."""

import torch
from datasets import Dataset
from tokenizers import Tokenizer, models
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
from trl import SFTConfig, SFTTrainer

torch.manual_seed(0)
words = Tokenizer(models.WordLevel({str(number): number for number in range(100)}, unk_token="0"))
tokenizer = PreTrainedTokenizerFast(tokenizer_object=words, eos_token="1", pad_token="2")
config = LlamaConfig(vocab_size=100, hidden_size=32, intermediate_size=64, num_hidden_layers=2, num_attention_heads=2)
model = LlamaForCausalLM(config)
model.model.norm.register_forward_hook(lambda _, __, out: out + torch.zeros(32, device=out.device))
data = Dataset.from_dict({"input_ids": torch.randint(3, 100, (16, 12)).tolist()})
settings = SFTConfig("output", max_steps=3, per_device_train_batch_size=2, report_to="none", save_strategy="no")
trainer = SFTTrainer(model, settings, train_dataset=data, processing_class=tokenizer)
print("loss", trainer.train().training_loss)
torch.distributed.destroy_process_group()
