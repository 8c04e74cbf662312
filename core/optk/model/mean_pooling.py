"""Mean pooling for a sentence encoder, in a form that transformers' classifiers can load.

A sentence encoder puts a text's meaning into the mean of its tokens' vectors, but those classifiers
read only the first token. So one more block is added, whose attention is spread evenly over the
tokens. It writes their mean into the first token's vector.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from optk.errors import InputError
from optk.events import Job
from optk.model.architecture import Architecture
from optk.model.folder import POOLING_FILE, ModelFolder
from optk.model.transformer import Block
from optk.recipe.tasks import TaskSettings
from optk.storage import read_json

_GAIN = 8  # of two matrices in turn, so that the mean drowns out the first token's own vector
_POOLER_GAIN = 0.5  # tanh is nearly linear there


@dataclass(frozen=True)
class _WithPoolingBlock(ModelFolder):
    original: ModelFolder

    def read_weights(self, task: TaskSettings) -> Job[dict[str, Tensor]]:
        weights = yield from self.original.read_weights(task)
        return weights | _pooling_weights(self.architecture)


def is_sentence_encoder(folder: ModelFolder) -> bool:
    """Whether sentence-transformers pools this model by its mean, and optk can do so too."""
    file = folder.path / POOLING_FILE
    settings = read_json(file) if file.is_file() else {}
    is_mean = settings.get("pooling_mode") == "mean" or settings.get("pooling_mode_mean_tokens")
    return bool(is_mean) and _can_add_block(folder.architecture)


def with_mean_pooling(folder: ModelFolder) -> ModelFolder:
    architecture = folder.architecture
    if not _can_add_block(architecture):
        raise InputError(
            f"model.mean_pooling needs an encoder like BERT or RoBERTa, and {folder.name} is a "
            f"model of type {architecture.family}. Remove the key."
        )
    deeper = replace(architecture, layers=architecture.layers + 1)
    return _WithPoolingBlock(folder.name, folder.path, deeper, folder.trained, folder)


def _can_add_block(architecture: Architecture) -> bool:
    """Only a norm after the residual brings the enlarged mean back to its usual size."""
    is_post_norm = architecture.norm_placement == "post" and architecture.norm == "layer"
    return is_post_norm and not architecture.causal and not architecture.rotary_bases


def _pooling_weights(architecture: Architecture) -> dict[str, Tensor]:
    """Queries and keys of zero give even attention. The feed-forward branch adds nothing."""
    last, width = architecture.layers - 1, architecture.hidden
    with torch.device("meta"):
        shapes = Block(architecture, last).state_dict()
    block = {name: torch.zeros(tensor.shape) for name, tensor in shapes.items()}
    block["attention_norm.weight"] += 1
    block["mlp_norm.weight"] += 1
    block["qkv.weight"][2 * width :] = _GAIN * torch.eye(width)
    block["attention_out.weight"] = _GAIN * torch.eye(width)
    weights = {f"body.blocks.{last}.{name}": weight for name, weight in block.items()}
    if architecture.pooler == "tanh":  # a sentence encoder's own pooler was never trained
        weights["heads.pooler.weight"] = _POOLER_GAIN * torch.eye(width)
        weights["heads.pooler.bias"] = torch.zeros(width)
    return weights
