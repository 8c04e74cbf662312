# Pretrains a 2-layer BERT from scratch in minutes; `--model bert-tiny` is Google's published model
# optk pretrain bert-tiny --data books/
extends: bert-adamw
model: {init_std: 0.04}
train: {steps: 2600}
optimizer: {name: muon, lr: 0.007, gamma: 0.9}
schedule: {name: linear, warmup: 0.25}
