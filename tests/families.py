"""A small random `transformers` model of each family, with a tokenizer of that family's class."""

from pathlib import Path

import tokenizers
import torch
import transformers

import optk
from samples import (
    NAMES,
    PLACES,
    letters_vocabulary,
    prose,
    travel_questions,
    travel_rows,
    write_rows,
    write_squad,
)

_BERT_SIZES = {"num_hidden_layers": 2, "num_attention_heads": 4, "max_position_embeddings": 130}
_GPT_SIZES = {"num_hidden_layers": 2, "num_attention_heads": 4, "n_positions": 128}
_ROBERTA = _BERT_SIZES | {"type_vocab_size": 1, "layer_norm_eps": 1e-5}
_MODERNBERT_IDS = dict.fromkeys(["bos_token_id", "cls_token_id"], 0) | {"pad_token_id": 1}
_MODERNBERT_IDS |= dict.fromkeys(["eos_token_id", "sep_token_id"], 2)
_SPECIALS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]


def _word_pieces(tokenizer_class):
    return tokenizer_class({piece: number for number, piece in enumerate(letters_vocabulary())})


def _byte_pairs(specials):
    """Each byte, and merges that make a few words with the space before them."""
    merges = []
    for word in PLACES + NAMES:
        merges += [(f"Ġ{word[:end]}", word[end]) for end in range(len(word))]
    merges = list(dict.fromkeys(merges))
    pieces = [*specials, *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    pieces += [first + second for first, second in merges]
    return {"vocab": {piece: number for number, piece in enumerate(pieces)}, "merges": merges}


def _unigrams(tokenizer_class):
    letters = [(chr(code), -9.0) for code in range(33, 127)]
    words = [(f"▁{word}", -3.0) for word in ["", *PLACES, *NAMES]]
    return tokenizer_class(vocab=[(token, 0.0) for token in _SPECIALS] + letters + words)


def _modernbert_tokenizer():
    backend = transformers.RobertaTokenizer(**_byte_pairs(_SPECIALS)).backend_tokenizer
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        "<s> $A </s>", "<s> $A </s> $B </s>", [("<s>", 0), ("</s>", 2)]
    )
    roles = ["cls_token", "pad_token", "sep_token", "unk_token", "mask_token"]
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_input_names=["input_ids", "attention_mask"],
        **dict(zip(roles, _SPECIALS, strict=True)),
    )


def _gpt1_tokenizer():
    letters = [chr(code) for code in range(33, 127)]
    pieces = ["<unk>", *letters, *(f"{letter}</w>" for letter in letters)]
    return transformers.OpenAIGPTTokenizer({piece: n for n, piece in enumerate(pieces)}, [])


# By model_type: its tokenizer, and what its config needs beside the width.
FAMILIES = {
    "bert": (lambda: _word_pieces(transformers.BertTokenizer), _BERT_SIZES),
    "roberta": (lambda: transformers.RobertaTokenizer(**_byte_pairs(_SPECIALS)), _ROBERTA),
    "xlm-roberta": (lambda: _unigrams(transformers.XLMRobertaTokenizer), _ROBERTA),
    "camembert": (lambda: _unigrams(transformers.CamembertTokenizer), _ROBERTA),
    "distilbert": (lambda: _word_pieces(transformers.DistilBertTokenizer), _BERT_SIZES),
    "electra": (
        lambda: _word_pieces(transformers.BertTokenizer),
        _BERT_SIZES | {"embedding_size": 96},
    ),
    "modernbert": (
        _modernbert_tokenizer,
        _BERT_SIZES | _MODERNBERT_IDS | {"local_attention": 16, "classifier_pooling": "mean"},
    ),
    "jina_embeddings_v3": (
        lambda: _unigrams(transformers.XLMRobertaTokenizer),
        _BERT_SIZES | {"rope_parameters": {"rope_type": "default", "rope_theta": 100.0}},
    ),
    "openai-gpt": (_gpt1_tokenizer, _GPT_SIZES),
    "gpt2": (
        lambda: transformers.GPT2Tokenizer(**_byte_pairs(["<|endoftext|>"])),
        _GPT_SIZES | {"bos_token_id": 0, "eos_token_id": 0},
    ),
    "gpt_neox": (
        lambda: transformers.GPTNeoXTokenizer(**_byte_pairs(["<|endoftext|>", "<|padding|>"])),
        _BERT_SIZES | {"use_parallel_residual": False, "rotary_pct": 1.0, "eos_token_id": 0},
    ),
    "qwen3": (
        lambda: transformers.Qwen2Tokenizer(**_byte_pairs(["<|endoftext|>"])),
        _BERT_SIZES | {"num_key_value_heads": 4, "eos_token_id": 0},
    ),
}
DECODERS = ["openai-gpt", "gpt2", "gpt_neox", "qwen3"]
AUTO_CLASSES = {
    "causal-lm": transformers.AutoModelForCausalLM,
    "mlm": transformers.AutoModelForMaskedLM,
    "classify": transformers.AutoModelForSequenceClassification,
    "regress": transformers.AutoModelForSequenceClassification,
    "choice": transformers.AutoModelForMultipleChoice,
    "tag": transformers.AutoModelForTokenClassification,
    "squad": transformers.AutoModelForQuestionAnswering,
}


def pretraining_task(family):
    return "causal-lm" if family in DECODERS else "mlm"


def has_auto_class(family, task):
    """transformers has none for GPT-1's fine-tuned heads, nor for every family's choices."""
    if family == "openai-gpt":
        return task == "causal-lm"
    return task != "choice" or family not in (*DECODERS, "jina_embeddings_v3")


def save_family(folder, family, task=None, width=32, spread=0.1, **settings):
    """A model with no weight left at 0 or 1, and its tokenizer."""
    make_tokenizer, sizes = FAMILIES[family]
    tokenizer = make_tokenizer()
    tokenizer.save_pretrained(folder)
    inner = {"distilbert": "hidden_dim", "openai-gpt": None, "gpt2": "n_inner"}
    if inner_key := inner.get(family, "intermediate_size"):
        sizes = sizes | {inner_key: 2 * width}
    if family == "qwen3":
        sizes = sizes | {"head_dim": width // sizes["num_attention_heads"]}
    config = transformers.AutoConfig.for_model(
        family, vocab_size=len(tokenizer), hidden_size=width, **sizes | settings
    )
    torch.manual_seed(0)
    model = AUTO_CLASSES[task or pretraining_task(family)].from_config(config)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=spread)
    model.save_pretrained(folder)
    return model.eval()


def recipe(task, rows=None, **keys):
    """Two steps of the model in `base`, on a small file that this writes."""
    name = {"mlm": "bert-continue", "causal-lm": "gpt-continue"}.get(task, task)
    if task == "squad":
        data = write_squad("questions.json", travel_questions(12))
    elif name != task:
        data = Path("story.txt")
        data.write_text(prose(60))
    else:
        data = write_rows("rows.jsonl", travel_rows(rows or task))
    settings = {"model.name": "base", "data.train": str(data), "data.max_length": 64}
    settings |= {"train.steps": 2, "train.batch_size": 4, "train.eval_every": 2}
    return optk.load_recipe(name, settings | {"train.precision": "fp32"} | keys)
