"""GPT-1 (Radford et al., 2018). GPT-2 keeps most of its keys and its names."""

from optk.model.families.family import Family, Head, Key, Names

KEYS = {
    "vocab_size": Key("vocab_size", 40478),
    "layers": Key("n_layer", 12, alias="num_hidden_layers"),
    "hidden": Key("n_embd", 768, alias="hidden_size"),
    "heads": Key("n_head", 12, alias="num_attention_heads"),
    "positions": Key("n_positions", 512, alias="max_position_embeddings"),
    "norm_eps": Key("layer_norm_epsilon", 1e-5),
    "dropout": Key("resid_pdrop", 0.1),
    "attention_dropout": Key("attn_pdrop", 0.1),
    "embedding_dropout": Key("embd_pdrop", 0.1),
}
TRAITS = {"causal": True, "segments": 0, "embedding_norm": False, "pooling": "last", "pooler": None}
BLOCKS: Names = {
    "blocks.{}.qkv": "h.{}.attn.c_attn",
    "blocks.{}.attention_out": "h.{}.attn.c_proj",
    "blocks.{}.attention_norm": "h.{}.ln_1",
    "blocks.{}.mlp.up_proj": "h.{}.mlp.c_fc",
    "blocks.{}.mlp.down_proj": "h.{}.mlp.c_proj",
    "blocks.{}.mlp_norm": "h.{}.ln_2",
}
# transformers has no class with the paper's fine-tuned heads, so it loads such a model's body.
_CLASSIFIER = Head("Model", {"classifier": "classifier"})

GPT1 = Family(
    class_prefix="OpenAIGPT",
    weight_prefix="transformer.",
    tokenizer_class="OpenAIGPTTokenizer",
    keys=KEYS | {"gelu": Key("afn", "gelu", {"gelu": "tanh"})},
    traits=TRAITS | {"both_orders": True, "gelu": "tanh", "norm_eps": 1e-5},
    body={"tokens": "tokens_embed", "positions": "positions_embed", **BLOCKS},
    heads={
        "causal_lm": Head("LMHeadModel", {}),
        "sequence": _CLASSIFIER,
        "choice": _CLASSIFIER,
        "token": _CLASSIFIER,
        "span": Head("Model", {"span": "qa_outputs"}),
    },
    tied={"lm_head.weight": "tokens_embed.weight"},
    transposed=True,
    any_feed_forward=False,
    holds={},
    read=lambda config, fields: {"feed_forward": 4 * fields["hidden"]},
)
