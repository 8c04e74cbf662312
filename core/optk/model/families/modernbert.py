"""ModernBERT (Warner et al., 2024): pre-norm, gated, rotary, and mostly with a sliding window."""

from optk.model.architecture import Architecture
from optk.model.families.family import Config, Family, Head, Key, rope_parameters, rotary_base

_FULL, _SLIDING = "full_attention", "sliding_attention"
_TOKEN_IDS = [f"{role}_token_id" for role in ("pad", "bos", "eos", "cls", "sep")]
_OLDER_BASE_KEYS = {_FULL: ("global_rope_theta", 160_000), _SLIDING: ("local_rope_theta", 10_000)}


def _read(config: Config, fields: Config) -> Config:
    every = config.get("global_attn_every_n_layers", 3)
    kinds = config.get("layer_types")
    kinds = kinds or [_SLIDING if layer % every else _FULL for layer in range(fields["layers"])]
    bases = {}
    for kind, older_key in _OLDER_BASE_KEYS.items():
        rope = (config.get("rope_parameters") or {}).get(kind)
        bases[kind] = rotary_base(rope, config.get(*older_key))
    window = config.get("local_attention", 128) // 2
    return {
        "rotary_bases": [bases[kind] for kind in kinds],
        "windows": [window if kind == _SLIDING else None for kind in kinds],
        "attention_out_dropout": fields["attention_dropout"],
        "span_dropout": fields["classifier_dropout"],
    }


def _write(architecture: Architecture) -> Config:
    windows = architecture.windows or (None,) * architecture.layers
    kinds = [_SLIDING if window else _FULL for window in windows]
    bases = {kind: base for kind, (_, base) in _OLDER_BASE_KEYS.items()}
    bases |= dict(zip(kinds, architecture.rotary_bases, strict=True))  # type: ignore[arg-type]
    return {
        # Without these keys, transformers assumes the published vocabulary's ids.
        **{key: architecture.token_ids.get(key) for key in _TOKEN_IDS},
        "layer_types": kinds,
        "rope_parameters": {kind: rope_parameters(base) for kind, base in bases.items()},
        "local_attention": 2 * max(filter(None, architecture.windows), default=64),
    }


_TRANSFORM = {"transform.dense": "head.dense", "transform.norm": "head.norm"}
_CLASSIFIER = _TRANSFORM | {"classifier": "classifier"}

MODERNBERT = Family(
    class_prefix="ModernBert",
    weight_prefix="model.",
    tokenizer_class="PreTrainedTokenizer",
    keys={
        "vocab_size": Key("vocab_size", 50368),
        "layers": Key("num_hidden_layers", 22),
        "hidden": Key("hidden_size", 768),
        "heads": Key("num_attention_heads", 12),
        "feed_forward": Key("intermediate_size", 1152),
        "positions": Key("max_position_embeddings", 8192),
        "gelu": Key("hidden_activation", "gelu", {"gelu": "erf"}),
        "norm_eps": Key("norm_eps", 1e-5),
        "norm_bias": Key("norm_bias", False),
        "attention_bias": Key("attention_bias", False),
        "mlp_bias": Key("mlp_bias", False),
        "transform_bias": Key("classifier_bias", False),
        "pooling": Key("classifier_pooling", "cls", {"cls": "first", "mean": "mean"}),
        "attention_dropout": Key("attention_dropout", 0.0),
        "mlp_dropout": Key("mlp_dropout", 0.0),
        "embedding_dropout": Key("embedding_dropout", 0.0),
        "classifier_dropout": Key("classifier_dropout", 0.0),
    },
    traits={"norm_placement": "pre", "gated": True, "segments": 0, "dropout": 0}
    | {"pooler": None, "head_transform": True},
    required={"classifier_activation": "gelu", "decoder_bias": True, "rope_scaling": None},
    body={
        "tokens": "embeddings.tok_embeddings",
        "embedding_norm": "embeddings.norm",
        "blocks.{}.qkv": "layers.{}.attn.Wqkv",
        "blocks.{}.attention_out": "layers.{}.attn.Wo",
        "blocks.{}.attention_norm": "layers.{}.attn_norm",
        "blocks.{}.mlp.up_proj": "layers.{}.mlp.Wi",
        "blocks.{}.mlp.down_proj": "layers.{}.mlp.Wo",
        "blocks.{}.mlp_norm": "layers.{}.mlp_norm",
        "final_norm": "final_norm",
    },
    heads={
        "masked_lm": Head(
            "ForMaskedLM",
            {
                "masked_lm": "decoder",
                "masked_lm.dense": "head.dense",
                "masked_lm.norm": "head.norm",
            },
        ),
        "sequence": Head("ForSequenceClassification", _CLASSIFIER),
        "choice": Head("ForMultipleChoice", _CLASSIFIER),
        "token": Head("ForTokenClassification", _CLASSIFIER),
        "span": Head("ForQuestionAnswering", _TRANSFORM | {"span": "classifier"}),
    },
    tied={"decoder.weight": "embeddings.tok_embeddings.weight"},
    holds={
        "position_encoding": ["rotary"],
        "norm_placement": ["pre"],
        "gated": [True],
        "bias": [False, True],
    },
    read=_read,
    write=_write,
)
