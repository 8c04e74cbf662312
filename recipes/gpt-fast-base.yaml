# gpt-fast at the size of GPT-1, for a GPU
# optk pretrain gpt-fast-base --data corpus/
extends: gpt-fast-medium
model: {name: gpt1}
train: {batch_size: 64}
