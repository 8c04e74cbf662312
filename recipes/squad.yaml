# BERT-base on SQuAD 1.1, with Google's settings
# optk finetune --task squad
task: {name: squad, max_question: 64, doc_stride: 128}
model: {name: bert-base}
data: {max_length: 384}
train: {epochs: 2, batch_size: 12, fit: [length, lr], calibrate: true}
optimizer: {name: adamw, lr: 3e-5, eps: 1e-6, weight_decay: 0.01, clip: 1.0}
schedule: {name: linear, warmup: 0.1}
