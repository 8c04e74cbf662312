seed: 0
task:
  name: causal-lm
benchmark:
  name: null
  hub: null
  config: null
  train: null
  dev: null
  columns: []
  parts: []
  submit: names
model:
  name: gpt-tiny
  pretrained: false
  layers: 1
  hidden: 8
  heads: 1
  feed_forward: null
  positions: 16
  dropout: 0.1
  norm: null
  init_std: 0.05
tokenizer:
  path: null
  vocab_size: 300
  max_unknown: 0.12
data:
  train:
  - story.txt
  dev: []
  max_length: 16
  holdout: 0.2
  copies: alike
  max_train: null
  max_dev: null
  document: file
  text_column: null
  pair_column: null
  label_column: null
  choice_columns: []
  columns: []
  separator: null
  decimal_comma: false
  sheet: null
  encoding: utf-8
train:
  steps: 8
  epochs: null
  batch_size: 4
  batch_tokens: null
  order: shuffled
  token_budget: 8192
  lanes: 1
  device: cpu
  precision: fp32
  compile: false
  activation_checkpointing: false
  parallel: ddp
  deterministic: false
  tensorboard: false
  log_every: 1
  eval_every: 4
  save_every: null
  keep_checkpoints: 2
optimizer:
  name: muon
  lr: 0.012
  body_lr: null
  betas:
  - 0.9
  - 0.98
  gamma: 0.85
  eps: 1.0e-08
  weight_decay: 0.1
  clip: 1.0
  options: {}
schedule:
  name: linear
  warmup: 0.03
  decay: 0.2
extras:
  gradient_noise: null
  early_stopping: null
  curriculum: null
