"""BERT (Devlin et al., 2019). RoBERTa and ELECTRA keep its keys and its names."""

from optk.model.families.family import GELUS, Family, Head, Key, Names

KEYS = {
    "vocab_size": Key("vocab_size", 30522),
    "layers": Key("num_hidden_layers", 12),
    "hidden": Key("hidden_size", 768),
    "heads": Key("num_attention_heads", 12),
    "feed_forward": Key("intermediate_size", 3072),
    "positions": Key("max_position_embeddings", 512),
    "gelu": Key("hidden_act", "gelu", GELUS),
    "norm_eps": Key("layer_norm_eps", 1e-12),
    "segments": Key("type_vocab_size", 2),
    "dropout": Key("hidden_dropout_prob", 0.1),
    "attention_dropout": Key("attention_probs_dropout_prob", 0.1),
    "classifier_dropout": Key("classifier_dropout", None),
}
REQUIRED = {"position_embedding_type": "absolute"}

_LAYER = "encoder.layer.{}."
BODY: Names = {
    "tokens": "embeddings.word_embeddings",
    "positions": "embeddings.position_embeddings",
    "segments": "embeddings.token_type_embeddings",
    "embedding_norm": "embeddings.LayerNorm",
    "blocks.{}.qkv": [f"{_LAYER}attention.self.{part}" for part in ("query", "key", "value")],
    "blocks.{}.attention_out": f"{_LAYER}attention.output.dense",
    "blocks.{}.attention_norm": f"{_LAYER}attention.output.LayerNorm",
    "blocks.{}.mlp.up_proj": f"{_LAYER}intermediate.dense",
    "blocks.{}.mlp.down_proj": f"{_LAYER}output.dense",
    "blocks.{}.mlp_norm": f"{_LAYER}output.LayerNorm",
}
_MASKED_LM = {
    "masked_lm": "cls.predictions",
    "masked_lm.dense": "cls.predictions.transform.dense",
    "masked_lm.norm": "cls.predictions.transform.LayerNorm",
}
_POOLER = {"pooler": "{body}pooler.dense"}

BERT = Family(
    class_prefix="Bert",
    weight_prefix="bert.",
    tokenizer_class="BertTokenizer",
    keys=KEYS,
    required=REQUIRED,
    body=BODY,
    heads={
        "masked_lm": Head("ForMaskedLM", _MASKED_LM),
        "next_sentence": Head(
            "ForPreTraining", _MASKED_LM | _POOLER | {"next_sentence": "cls.seq_relationship"}
        ),
        "sequence": Head("ForSequenceClassification", _POOLER | {"classifier": "classifier"}),
        "choice": Head("ForMultipleChoice", _POOLER | {"classifier": "classifier"}),
        "token": Head("ForTokenClassification", {"classifier": "classifier"}),
        "span": Head("ForQuestionAnswering", {"span": "qa_outputs"}),
    },
    tied={
        "cls.predictions.decoder.weight": "embeddings.word_embeddings.weight",
        "cls.predictions.decoder.bias": "cls.predictions.bias",
    },
    holds={},
    # transformers would never train the embedding of a padding token.
    write=lambda architecture: {"pad_token_id": None},
)
