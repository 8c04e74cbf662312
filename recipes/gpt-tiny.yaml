# A 2-layer GPT-1 under Muon, which learns in about a minute on a laptop
# optk pretrain gpt-tiny --data books/
extends: gpt-adamw
train: {steps: 1500}
optimizer: {name: muon, lr: 0.012, gamma: 0.85}
schedule: {name: linear, warmup: 0.03}
