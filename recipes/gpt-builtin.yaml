# gpt-tiny for as long as the built-in text allows: beyond that, it memorises
# optk pretrain
extends: gpt-tiny
train: {steps: 150}
