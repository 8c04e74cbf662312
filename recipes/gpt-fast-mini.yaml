# gpt-fast with 4 layers of width 256, for 4 epochs
# optk pretrain gpt-fast-mini --data corpus/
extends: gpt-fast
model: {name: gpt-mini, head_size: 64}
train: {epochs: 4}
