# BERT-tiny on any fine-tuning task, at the higher learning rate that small models need
# optk finetune tiny-finetune --task sst2
extends: classify
model: {name: bert-tiny}
train: {epochs: 4, fit: [length, lr, batch_size, max_length, long_texts, head, pairs]}
optimizer: {lr: 3e-4}
