# A 2-layer decoder with rotary positions under Muon, which learned most per token
# optk pretrain --data books/
extends: gpt-adamw
model:
  head_size: 32
  position_encoding: rotary
  rotary_base: 100
  norm_placement: pre
  zero_init: true
  init_std: 0.03
  base_width: 128
train: {steps: 1000}
optimizer: {name: muon, lr: 0.012, gamma: 0.85, weight_decay: 0.02}
schedule: {name: wsd, warmup: 0.03, decay: 0.7}
