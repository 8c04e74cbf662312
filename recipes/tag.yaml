# BERT-base on your own sentences, to tag each word
# optk finetune --task tag --data entities.conll
extends: classify
task: {name: tag}
train: {fit: [length, lr, batch_size, max_length, long_texts, head, pairs]}
optimizer: {lr: 5e-5}
