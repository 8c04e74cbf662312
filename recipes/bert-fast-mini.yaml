# bert-fast with 4 layers of width 256, for 10 epochs
# optk pretrain bert-fast-mini --data corpus/
extends: bert-fast
model: {name: bert-mini, head_size: 64}
train: {epochs: 10}
