# BERT-base with its paper's settings: 110M parameters, for a GPU
# optk pretrain bert-base --data corpus/
task: {name: mlm-nsp, mask_rate: 0.15}
model: {name: bert-base}
tokenizer: {vocab_size: 30522}
data: {max_length: 512}
train: {steps: 1_000_000, batch_size: 256, eval_every: 10_000}
optimizer: {name: bert-adam, lr: 1e-4, eps: 1e-6, weight_decay: 0.01, clip: 1.0}
schedule: {name: linear, warmup: 10_000}
