# A 2-layer BERT under AdamW, which bert-tiny and bert-fast are measured against
# optk pretrain bert-adamw --data books/
# With only a few long documents, a second segment taken from another document would teach
# next-sentence prediction only which book is which.
task: {name: mlm-nsp, negatives: same-document}
# At this width, the paper's init_std of 0.02 leaves attention uniform for most of a short run.
model: {name: bert-tiny, heads: 4, dropout: 0, init_std: 0.06}
tokenizer: {vocab_size: 4096}
data: {max_length: 96}
train: {steps: 4000, batch_size: 48}
optimizer: {lr: 4e-3, betas: [0.9, 0.98], weight_decay: 0.1}
# The warm-up is in steps, so that a shortened run keeps all of it. After a shorter one, the
# model gets stuck at predicting token frequencies.
schedule: {name: linear, warmup: 600}
