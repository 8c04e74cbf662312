# A 2-layer BERT that learns in a few minutes on a laptop
# optk pretrain bert-tiny --data books/
task: {name: mlm-nsp}
model: {name: bert-tiny, dropout: 0}
tokenizer: {vocab_size: 4096}
data: {max_length: 64}
train: {steps: 2000, batch_size: 64}
optimizer: {lr: 2e-3, betas: [0.9, 0.98], weight_decay: 0.1}
schedule: {name: linear, warmup: 0.3}
