# A 2-layer GPT that learns in about a minute on a laptop
# optk pretrain --data books/
task: {name: causal-lm}
model: {name: gpt-tiny}
tokenizer: {vocab_size: 4096}
data: {max_length: 128}
train: {steps: 1500, batch_size: 16}
optimizer: {lr: 2e-3, betas: [0.9, 0.98], weight_decay: 0.1}
schedule: {name: linear, warmup: 0.3}
