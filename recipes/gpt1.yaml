# GPT-1 with its paper's settings: 117M parameters, for a GPU
# optk pretrain gpt1 --data corpus/
task: {name: causal-lm}
model: {name: gpt1}
tokenizer: {vocab_size: 40478}
data: {max_length: 512}
train: {epochs: 100, batch_size: 64}
optimizer: {name: adamw, lr: 2.5e-4, weight_decay: 0.01, clip: 1.0}
schedule: {name: cosine, warmup: 2000}
