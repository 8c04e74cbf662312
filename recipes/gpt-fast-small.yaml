# gpt-fast with 4 layers of width 512, a larger vocabulary and longer texts
# optk pretrain gpt-fast-small --data corpus/
extends: gpt-fast-mini
model: {name: gpt-small, rotary_base: 10_000}
tokenizer: {vocab_size: 16384}
data: {max_length: 256}
train: {batch_size: 32}
