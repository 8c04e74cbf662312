# BERT-base on your own texts or pairs, to classify them
# optk finetune --task classify --data reviews.csv
task: {name: classify}
model: {name: bert-base}
data: {max_length: 128, holdout: 0.1}
train:
  epochs: 3
  batch_size: 16
  keep_checkpoints: 1
  calibrate: true
  # optk chooses these from the data and the model. On few rows, it trains for more epochs.
  fit: [length, lr, batch_size, max_length, long_texts, head, pairs]
optimizer: {name: adamw, lr: 3e-5, eps: 1e-6, weight_decay: 0.01, clip: 1.0}
schedule: {name: linear, warmup: 0.1}
