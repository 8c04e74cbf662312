# BERT-large with its paper's settings: 336M parameters, for a GPU
# optk pretrain bert-large --data corpus/
extends: bert-base
model: {name: bert-large}
