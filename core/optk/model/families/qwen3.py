"""Qwen3 (Yang et al., 2025): a pre-norm, gated decoder with rotary positions and QK-norm."""

from optk.model.architecture import Architecture
from optk.model.families import gpt2
from optk.model.families.family import (
    ACTIVATIONS,
    Config,
    Family,
    Head,
    Key,
    read_rotary,
    rope_parameters,
)


def _read(config: Config, fields: Config) -> Config:
    if config.get("num_key_value_heads", 32) not in (None, fields["heads"]):
        raise ValueError("num_key_value_heads differs from the heads (grouped-query attention)")
    rotary = read_rotary({"head_dim": 128, **config}, fields, default=10_000)
    return {**rotary, **gpt2.read_classifier(config)}


def _write(architecture: Architecture) -> Config:
    return {
        "num_key_value_heads": architecture.heads,
        "head_dim": architecture.hidden // architecture.heads,
        "rope_parameters": rope_parameters(architecture.rotary_bases[0]),
        **gpt2.write_classifier(architecture),
    }


_LAYER = "layers.{}."

QWEN3 = Family(
    class_prefix="Qwen3",
    weight_prefix="model.",
    tokenizer_class="Qwen2Tokenizer",
    keys={
        "vocab_size": Key("vocab_size", 151936),
        "layers": Key("num_hidden_layers", 32),
        "hidden": Key("hidden_size", 4096),
        "heads": Key("num_attention_heads", 32),
        "feed_forward": Key("intermediate_size", 22016),
        "positions": Key("max_position_embeddings", 32768),
        "activation": Key("hidden_act", "silu", ACTIVATIONS),
        "norm_eps": Key("rms_norm_eps", 1e-6),
        "attention_bias": Key("attention_bias", False),
        "attention_dropout": Key("attention_dropout", 0.0),
        "tie_embeddings": Key("tie_word_embeddings", False),
    },
    traits=gpt2.TRAITS
    | {"norm": "rms", "qk_norm": True, "gated": True, "dropout": 0}
    | {"mlp_bias": False, "norm_bias": False},
    required={"use_sliding_window": False, "rope_scaling": None, "token_classification_bias": True},
    body={
        "tokens": "embed_tokens",
        "blocks.{}.qkv": [f"{_LAYER}self_attn.{part}_proj" for part in "qkv"],
        "blocks.{}.qk_norm.query": f"{_LAYER}self_attn.q_norm",
        "blocks.{}.qk_norm.key": f"{_LAYER}self_attn.k_norm",
        "blocks.{}.attention_out": f"{_LAYER}self_attn.o_proj",
        "blocks.{}.attention_norm": f"{_LAYER}input_layernorm",
        # What it calls the gate is the half that goes through the activation.
        "blocks.{}.mlp.up_proj": [f"{_LAYER}mlp.gate_proj", f"{_LAYER}mlp.up_proj"],
        "blocks.{}.mlp.down_proj": f"{_LAYER}mlp.down_proj",
        "blocks.{}.mlp_norm": f"{_LAYER}post_attention_layernorm",
        "final_norm": "norm",
    },
    heads={
        "causal_lm": Head("ForCausalLM", {"output": "lm_head"}),
        "sequence": Head("ForSequenceClassification", {"classifier": "score"}),
        "choice": Head("Model", {"classifier": "classifier"}),  # no AutoModel class has this head
        "token": Head("ForTokenClassification", {"classifier": "score"}),
        "span": Head("ForQuestionAnswering", {"span": "qa_outputs"}, weight_prefix="transformer."),
    },
    tied={"lm_head.weight": "embed_tokens.weight"},
    holds={
        "position_encoding": ["rotary"],
        "norm_placement": ["pre"],
        "norm": ["rms"],
        "qk_norm": [True],
        "activation": list(ACTIVATIONS.values()),
        "gated": [True],
        "bias": [False],
        "tie_embeddings": [True, False],
    },
    read=_read,
    write=_write,
)
