# BERT-tiny on SQuAD 1.1, for a laptop, at the higher learning rate that small models need
# optk finetune squad-tiny --data sample
extends: squad
model: {name: bert-tiny}
train: {fit: [length, lr]}
optimizer: {lr: 5e-4}
