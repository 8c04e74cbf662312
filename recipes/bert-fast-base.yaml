# bert-fast at the size of BERT-base, for a GPU
# optk pretrain bert-fast-base --data corpus/
extends: bert-fast-medium
model: {name: bert-base}
train: {batch_size: 64}
