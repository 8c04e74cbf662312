"""The named model sizes."""

from typing import Literal, NamedTuple, TypeAlias

Family: TypeAlias = Literal["gpt", "bert"]


class Preset(NamedTuple):
    family: Family
    layers: int
    hidden: int
    published: str | None = None  # the hub name of pretrained weights of this size


HEAD_SIZE = 64

PRESETS = {
    "gpt1": Preset("gpt", 12, 768, "openai-community/openai-gpt"),
    "gpt-tiny": Preset("gpt", 2, 128),
    "gpt-mini": Preset("gpt", 4, 256),
    "gpt-small": Preset("gpt", 4, 512),
    "gpt-medium": Preset("gpt", 8, 512),
    "bert-base": Preset("bert", 12, 768, "google-bert/bert-base-uncased"),
    "bert-large": Preset("bert", 24, 1024, "google-bert/bert-large-uncased"),
    "bert-tiny": Preset("bert", 2, 128, "google/bert_uncased_L-2_H-128_A-2"),
    "bert-mini": Preset("bert", 4, 256, "google/bert_uncased_L-4_H-256_A-4"),
    "bert-small": Preset("bert", 4, 512, "google/bert_uncased_L-4_H-512_A-8"),
    "bert-medium": Preset("bert", 8, 512, "google/bert_uncased_L-8_H-512_A-8"),
}
