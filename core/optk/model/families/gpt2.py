"""GPT-2 (Radford et al., 2019): GPT-1 with the norm before each branch, and a last one."""

from optk.model.architecture import Architecture
from optk.model.families import gpt1
from optk.model.families.family import GELUS, Config, Family, Head, Key

TRAITS = gpt1.TRAITS | {"norm_placement": "pre", "sequence_bias": False, "classifier_dropout": 0}


def read_classifier(config: Config) -> Config:
    token_dropout = config.get("classifier_dropout", config.get("hidden_dropout"))
    return {"token_dropout": 0.1 if token_dropout is None else token_dropout}


def write_classifier(architecture: Architecture) -> Config:
    """Its classifier finds a padded row's last token by the padding token's id."""
    ids = architecture.token_ids
    return {
        "classifier_dropout": architecture.dropout_p(architecture.token_dropout),
        "pad_token_id": ids.get("pad_token_id", ids.get("eos_token_id")),
    }


def _read(config: Config, fields: Config) -> Config:
    feed_forward = config.get("n_inner") or 4 * fields["hidden"]
    return {"feed_forward": feed_forward, **read_classifier(config)}


def _write(architecture: Architecture) -> Config:
    return {"n_inner": architecture.feed_forward, **write_classifier(architecture)}


GPT2 = Family(
    class_prefix="GPT2",
    weight_prefix="transformer.",
    tokenizer_class="GPT2Tokenizer",
    keys=gpt1.KEYS
    | {
        "vocab_size": Key("vocab_size", 50257),
        "positions": Key("n_positions", 1024, alias="max_position_embeddings"),
        "gelu": Key("activation_function", "gelu_new", GELUS),
    },
    traits=TRAITS,
    required={"scale_attn_weights": True, "scale_attn_by_inverse_layer_idx": False},
    body={"tokens": "wte", "positions": "wpe", "final_norm": "ln_f", **gpt1.BLOCKS},
    heads={
        "causal_lm": Head("LMHeadModel", {}),
        "sequence": Head("ForSequenceClassification", {"classifier": "score"}),
        "choice": Head("Model", {"classifier": "classifier"}),  # no AutoModel class has this head
        "token": Head("ForTokenClassification", {"classifier": "classifier"}),
        "span": Head("ForQuestionAnswering", {"span": "qa_outputs"}),
    },
    tied={"lm_head.weight": "wte.weight"},
    transposed=True,
    holds={"norm_placement": ["pre"]},
    read=_read,
    write=_write,
)
