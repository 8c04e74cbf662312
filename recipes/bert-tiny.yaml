# A 2-layer BERT that learns in a few minutes on a laptop
# optk pretrain bert-tiny --data books/
task: {name: mlm-nsp}
# At this width, the paper's 0.02 leaves attention flat for most of a short run.
model: {name: bert-tiny, dropout: 0, init_std: 0.05}
tokenizer: {vocab_size: 4096}
data: {max_length: 64}
train: {steps: 5000, batch_size: 64}
optimizer: {lr: 3e-3, betas: [0.9, 0.98], weight_decay: 0.1}
# In steps, so that a shortened run keeps it: a quick rise leaves the model stuck at token counts.
schedule: {name: linear, warmup: 600}
