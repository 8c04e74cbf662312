# BERT-base on your own multiple-choice questions
# optk finetune --task choice --data quiz.csv
extends: classify
task: {name: choice}
train: {fit: [length, lr, batch_size, max_length, long_texts, head, pairs]}
optimizer: {lr: 2e-5}
