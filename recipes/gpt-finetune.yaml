# GPT-1 on any fine-tuning task, with its paper's settings
# optk finetune gpt-finetune --task cola
extends: classify
model: {name: gpt1}
train: {epochs: 3, batch_size: 32, fit: [length, max_length, long_texts]}
optimizer: {lr: 6.25e-5, eps: 1e-8}
schedule: {warmup: 0.002}
