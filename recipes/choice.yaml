# BERT-base on your own multiple-choice questions
# optk finetune --task choice --data quiz.csv
extends: classify
task: {name: choice}
train: {fit: [length, lr, batch_size, max_length, head]}
optimizer: {lr: 2e-5}
