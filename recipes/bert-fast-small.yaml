# bert-fast with 4 layers of width 512, a larger vocabulary and longer texts
# optk pretrain bert-fast-small --data corpus/
extends: bert-fast-mini
model: {name: bert-small}
tokenizer: {vocab_size: 16384}
data: {max_length: 256}
train: {batch_size: 32}
