"""A Hugging Face Trainer run with gradient accumulation, evaluations and checkpoints."""

import torch
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainingArguments

rows = [{"input_ids": torch.randint(0, 100, (32,)), "labels": row % 2} for row in range(4000)]
config = BertConfig(vocab_size=100, hidden_size=32, num_hidden_layers=1, num_attention_heads=2)
arguments = TrainingArguments(
    "output",
    gradient_accumulation_steps=2,
    max_steps=400,
    save_steps=80,
    eval_strategy="steps",
    eval_steps=60,
    report_to=[],
)
model = BertForSequenceClassification(config)
Trainer(model, arguments, train_dataset=rows, eval_dataset=rows[:200]).train()  # planted: step
