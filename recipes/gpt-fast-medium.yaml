# gpt-fast with 8 layers of width 512, for a GPU
# optk pretrain gpt-fast-medium --data corpus/
extends: gpt-fast-small
model: {name: gpt-medium}
tokenizer: {vocab_size: 32768}
data: {max_length: 512}
