task: {name: causal-lm}
model: {name: gpt-tiny, hidden: 16, heads: 2, dropout: 0, init_std: 0.05}
tokenizer: {vocab_size: 330}
data: {train: story.txt, max_length: 24, holdout: 0.2}
train: {steps: 60, batch_size: 4, eval_every: 30, precision: fp32}
optimizer: {lr: 0.02, betas: [0.9, 0.98], weight_decay: 0.1}
