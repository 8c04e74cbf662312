"""Reading a tokenizer from the files that optk or another tool saved."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tokenizers
from tokenizers import decoders, models, normalizers, pre_tokenizers

from optk.data.tokenizer import BERT_TOKENS, Tokenizer
from optk.errors import InputError
from optk.storage import read_json

_ROLES = ("unk_token", "bos_token", *BERT_TOKENS)
_PLAIN_CLASSES = ("BertTokenizer", "OpenAIGPTTokenizer", "PreTrainedTokenizer", "TokenizersBackend")


def load_tokenizer(path: Path) -> Tokenizer:
    """From a model folder, or from a tokenizer.json or a BERT vocab.txt by any name."""
    folder = path if path.is_dir() else path.parent
    settings: dict[str, Any] = {}
    for name in ("special_tokens_map.json", "tokenizer_config.json"):
        if (folder / name).is_file():
            settings |= read_json(folder / name)
    if path.is_dir():
        files = (folder / name for name in ("tokenizer.json", "vocab.txt", "merges.txt"))
        path = next(filter(Path.is_file, files), path)
    if path.suffix.lower() not in (".json", ".txt"):
        raise InputError(f"{path} is no tokenizer: optk reads tokenizer.json or vocab.txt.")
    kind = str(settings.get("tokenizer_class") or "BertTokenizer")
    if path.suffix.lower() != ".json" and kind.removesuffix("Fast") not in _PLAIN_CLASSES:
        raise InputError(f"{folder} uses {kind}, which optk can follow only by a tokenizer.json.")
    try:
        backend = _read_backend(path, settings)
    except Exception as error:  # the library raises no narrower type
        raise InputError(f"{path} cannot be read as a tokenizer: {error}") from error

    usual = BERT_TOKENS | {"unk_token": getattr(backend.model, "unk_token", None)}
    named = {role: settings.get(role) or usual.get(role) for role in _ROLES}
    tokens = {role: t["content"] if isinstance(t, dict) else t for role, t in named.items() if t}
    specials = {role: t for role, t in tokens.items() if backend.token_to_id(t) is not None}
    backend.add_special_tokens(list(specials.values()))
    return Tokenizer(backend.to_str(), specials)


def _read_backend(path: Path, settings: Mapping[str, Any]) -> tokenizers.Tokenizer:
    lower = settings.get("do_lower_case")
    backend: tokenizers.Tokenizer
    if path.suffix.lower() == ".json":
        backend = tokenizers.Tokenizer.from_file(str(path))
        if lower is not None and isinstance(backend.normalizer, normalizers.BertNormalizer):
            backend.normalizer.lowercase = lower  # as in transformers, the settings win
        return backend
    if path.name == "merges.txt":
        files = str(path.with_name("vocab.json")), str(path)
        backend = tokenizers.Tokenizer(
            models.BPE.from_file(*files, unk_token="<unk>", end_of_word_suffix="</w>")
        )
        backend.decoder = decoders.BPEDecoder("</w>")
    else:
        unknown = settings.get("unk_token") or "[UNK]"
        unknown = unknown["content"] if isinstance(unknown, dict) else unknown
        listed = models.WordPiece.read_file(str(path))
        numbers = {piece if n else piece.removeprefix("\ufeff"): n for piece, n in listed.items()}
        backend = tokenizers.Tokenizer(models.WordPiece(numbers, unk_token=unknown))
        backend.decoder = decoders.WordPiece()
        if backend.token_to_id(unknown) is None:
            raise ValueError(f"it lacks {unknown}")
    if lower is None:
        lower = not any(piece.isalpha() and piece != piece.lower() for piece in backend.get_vocab())
    backend.normalizer = normalizers.BertNormalizer(
        lowercase=lower,
        strip_accents=settings.get("strip_accents"),
        handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
    )
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    added = settings.get("added_tokens_decoder", {})
    ids = {token["content"]: int(number) for number, token in added.items()}
    if (path.parent / "added_tokens.json").is_file():
        ids |= read_json(path.parent / "added_tokens.json")
    backend.add_tokens(
        [t for t in sorted(ids, key=ids.__getitem__) if ids[t] >= len(backend.get_vocab(False))]
    )
    return backend
