"""jina-embeddings-v3 (Sturua et al., 2024): BERT with rotary positions, and XLM-R's heads."""

from collections.abc import Mapping
from dataclasses import replace

from torch import Tensor

from optk.model.architecture import Architecture
from optk.model.families import bert
from optk.model.families.family import ACTIVATIONS, Config, Key, read_rotary, rope_parameters
from optk.model.families.roberta import XLM_ROBERTA

_QKV = [f"self_attn.{part}_proj" for part in "qkv"]
# transformers reads both names of each pair, and saves under the first.
_ORIGINAL_NAMES = {
    "emb_ln": "embeddings.LayerNorm",
    "encoder.layers": "layers",
    "mixer.out_proj": "self_attn.o_proj",
    "norm1": "post_attention_layernorm",
    "norm2": "post_mlp_layernorm",
}
_ORIGINAL_QKV = "mixer.Wqkv"


def _renamed(stored: Mapping[str, Tensor]) -> dict[str, Tensor]:
    weights: dict[str, Tensor] = {}
    for name, weight in stored.items():
        for original, present in _ORIGINAL_NAMES.items():
            name = name.replace(original, present)
        if _ORIGINAL_QKV in name:
            names = [name.replace(_ORIGINAL_QKV, part) for part in _QKV]
            weights |= dict(zip(names, weight.tensor_split(3), strict=True))
        else:
            weights[name] = weight
    return weights


def _write(architecture: Architecture) -> Config:
    rope = rope_parameters(architecture.rotary_bases[0])
    return {"rope_parameters": rope, **bert.BERT.write(architecture)}


JINA = replace(
    XLM_ROBERTA,
    class_prefix="JinaEmbeddingsV3",
    # Its masked-LM head always takes the exact GELU, so hidden_act is the feed-forward's alone.
    keys={field: key for field, key in bert.KEYS.items() if field != "gelu"}
    | {
        "vocab_size": Key("vocab_size", 250002),
        "layers": Key("num_hidden_layers", 24),
        "hidden": Key("hidden_size", 1024),
        "heads": Key("num_attention_heads", 16),
        "feed_forward": Key("intermediate_size", 4096),
        "positions": Key("max_position_embeddings", 8194),
        "activation": Key("hidden_act", "gelu", ACTIVATIONS),
        "norm_eps": Key("layer_norm_eps", 1e-5),
        "segments": Key("type_vocab_size", 1),
    },
    required={"rope_scaling": None},
    body={
        **{name: bert.BODY[name] for name in ("tokens", "segments", "embedding_norm")},
        "blocks.{}.qkv": ["layers.{}." + part for part in _QKV],
        "blocks.{}.attention_out": "layers.{}.self_attn.o_proj",
        "blocks.{}.attention_norm": "layers.{}.post_attention_layernorm",
        "blocks.{}.mlp.up_proj": "layers.{}.mlp.fc1",
        "blocks.{}.mlp.down_proj": "layers.{}.mlp.fc2",
        "blocks.{}.mlp_norm": "layers.{}.post_mlp_layernorm",
    },
    # No AutoModel class has its head for choices.
    heads={**XLM_ROBERTA.heads, "choice": XLM_ROBERTA.heads["choice"]._replace(class_name="Model")},
    renamed=_renamed,
    holds={"position_encoding": ["rotary"], "activation": list(ACTIVATIONS.values())},
    read=lambda config, fields: read_rotary(config, fields, default=20_000),
    write=_write,
)
