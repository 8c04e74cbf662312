# A 2-layer encoder with rotary positions under Muon, which learned most per token
# optk pretrain --task mlm --data books/
extends: bert-tiny
task: {name: mlm, initial_mask_rate: 0.4}
# With learned positions, the loss stays near that of token counts for hundreds of steps.
model: {head_size: 32, position_encoding: rotary, zero_init: true, base_width: 128}
train: {steps: 1000}
schedule: {name: wsd, warmup: 0.05, decay: 0.5}
