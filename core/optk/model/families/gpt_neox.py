"""GPT-NeoX (Black et al., 2022), in the form that is GPT-2 with rotary positions.

Most published models add both branches in parallel, or turn only a part of each head. Those are
refused.
"""

from collections.abc import Mapping

from torch import Tensor

from optk.model.architecture import Architecture
from optk.model.families import gpt2
from optk.model.families.family import (
    ACTIVATIONS,
    Config,
    Family,
    Head,
    Key,
    rope_parameters,
    rotary_base,
)


def _read(config: Config, fields: Config) -> Config:
    rope = config.get("rope_parameters") or {}
    if config.get("use_parallel_residual", True):
        raise ValueError("use_parallel_residual is on")
    if (share := rope.get("partial_rotary_factor", config.get("rotary_pct", 0.25))) != 1:
        raise ValueError(f"rotary positions turn only {share} of each head")
    base = rotary_base(rope, config.get("rotary_emb_base", 10_000))
    return {"rotary_bases": [base] * fields["layers"], **gpt2.read_classifier(config)}


def _write(architecture: Architecture) -> Config:
    base = architecture.rotary_bases[0]
    return {
        "use_parallel_residual": False,
        "rope_parameters": {**rope_parameters(base), "partial_rotary_factor": 1.0},
        # Version 4 of transformers reads these two instead.
        "rotary_emb_base": base,
        "rotary_pct": 1.0,
        **gpt2.write_classifier(architecture),
    }


def _renamed(stored: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """transformers reads the output layer under both names."""
    return {name.replace("lm_head.", "embed_out."): weight for name, weight in stored.items()}


_LAYER = "layers.{}."

GPT_NEOX = Family(
    class_prefix="GPTNeoX",
    weight_prefix="gpt_neox.",
    tokenizer_class="GPTNeoXTokenizer",
    keys={
        "vocab_size": Key("vocab_size", 50432),
        "layers": Key("num_hidden_layers", 44),
        "hidden": Key("hidden_size", 6144),
        "heads": Key("num_attention_heads", 64),
        "feed_forward": Key("intermediate_size", 24576),
        "positions": Key("max_position_embeddings", 2048),
        "activation": Key("hidden_act", "gelu", ACTIVATIONS),
        "norm_eps": Key("layer_norm_eps", 1e-5),
        "attention_bias": Key("attention_bias", True),
        "dropout": Key("hidden_dropout", 0.0),
        "attention_dropout": Key("attention_dropout", 0.0),
        "tie_embeddings": Key("tie_word_embeddings", False),
    },
    traits=gpt2.TRAITS,
    required={"rope_scaling": None},
    body={
        "tokens": "embed_in",
        "blocks.{}.qkv": f"{_LAYER}attention.query_key_value",
        "blocks.{}.attention_out": f"{_LAYER}attention.dense",
        "blocks.{}.attention_norm": f"{_LAYER}input_layernorm",
        "blocks.{}.mlp.up_proj": f"{_LAYER}mlp.dense_h_to_4h",
        "blocks.{}.mlp.down_proj": f"{_LAYER}mlp.dense_4h_to_h",
        "blocks.{}.mlp_norm": f"{_LAYER}post_attention_layernorm",
        "final_norm": "final_layer_norm",
    },
    heads={**gpt2.GPT2.heads, "causal_lm": Head("ForCausalLM", {"output": "embed_out"})},
    tied={"embed_out.weight": "embed_in.weight"},
    renamed=_renamed,
    qkv_by_head=True,
    holds={
        "position_encoding": ["rotary"],
        "norm_placement": ["pre"],
        "activation": list(ACTIVATIONS.values()),
        "tie_embeddings": [True, False],
    },
    read=_read,
    write=_write,
)
