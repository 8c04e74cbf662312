# bert-fast with 8 layers of width 512, for a GPU
# optk pretrain bert-fast-medium --data corpus/
extends: bert-fast-small
model: {name: bert-medium}
tokenizer: {vocab_size: 32768}
data: {max_length: 512}
