# gpt-fast for as long as the built-in text allows: beyond that, it memorises
# optk pretrain
extends: gpt-fast
train: {steps: 150}
