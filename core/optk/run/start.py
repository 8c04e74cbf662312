"""What a network starts from: a preset, a model folder or a checkpoint."""

from dataclasses import dataclass, replace
from pathlib import Path

from torch import Tensor

from optk.errors import InputError
from optk.events import Job, Note
from optk.model.architecture import Architecture
from optk.model.classifier import output_count
from optk.model.families import FAMILIES
from optk.model.folder import ModelFolder, locate, open_model
from optk.model.from_scratch import from_preset
from optk.model.mean_pooling import with_mean_pooling
from optk.recipe import Recipe
from optk.recipe.presets import PRESETS
from optk.recipe.schema import ModelSettings
from optk.recipe.tasks import TASK_SETTINGS, TaskSettings
from optk.run.published import gives_segment_ids
from optk.storage import read_json
from optk.tasks.task import Source
from optk.tokenizer.config import read_tokenizer_config
from optk.tokenizer.framing import can_frame, needed_specials, with_family_framing
from optk.tokenizer.loading import load_tokenizer
from optk.tokenizer.tokenizer import Tokenizer
from optk.training.checkpoints import Checkpoint


@dataclass(frozen=True)
class Start:
    architecture: Architecture
    tokenizer: Tokenizer
    weights: ModelFolder | Checkpoint | None = None  # None: random ones

    def read_weights(self, task: TaskSettings) -> Job[dict[str, Tensor]]:
        if isinstance(self.weights, ModelFolder):
            return (yield from self.weights.read_weights(task))
        return self.weights.tensors("weights") if self.weights else {}

    def with_mean_pooling(self) -> "Start":
        if not isinstance(self.weights, ModelFolder):
            raise InputError("model.mean_pooling is for a pretrained model. Remove the key.")
        folder = with_mean_pooling(self.weights)
        architecture = replace(self.architecture, layers=folder.architecture.layers)
        return Start(architecture, self.tokenizer, folder)


def find_start(
    recipe: Recipe, source: Source | None = None, checkpoint: Checkpoint | None = None
) -> Job[Start]:
    head = recipe.task.head
    if checkpoint is not None:
        origin = checkpoint.origin
        tokenizer = origin.load_tokenizer()
        if origin.recipe.data.is_legacy:  # its tokenizer may lack the template that it learned on
            tokenizer = with_family_framing(tokenizer, origin.architecture, head)
        return Start(origin.architecture, tokenizer, checkpoint)
    if recipe.model.name in PRESETS and not recipe.model.pretrained:
        assert source is not None
        start = yield from _from_preset(recipe, source)
    else:
        start = yield from _from_folder(recipe)
    tokenizer = start.tokenizer.with_prefix_space() if head == "token" else start.tokenizer
    architecture = replace(
        start.architecture,
        vocab_size=max(start.architecture.vocab_size, tokenizer.size),
        outputs=output_count(recipe.task),
    )
    _check_center(recipe, architecture)
    architecture = _with_settings(architecture, recipe.model)
    if architecture.norm == "batch" and recipe.task.hides_targets:
        raise InputError(
            f"Batch normalisation would leak the targets of {recipe.title} into their predictions. "
            "Use --set model.norm=layer"
        )
    return Start(architecture, tokenizer, start.weights)


def _with_settings(architecture: Architecture, settings: ModelSettings) -> Architecture:
    if settings.dropout is not None:
        architecture = architecture.with_dropout(settings.dropout)
    if settings.init_std != ModelSettings.model_fields["init_std"].default:
        architecture = replace(architecture, init_std=None)
    if settings.norm == "batch" and architecture.causal:
        raise InputError(
            "model.norm: batch would leak a GPT's later tokens into earlier ones. Use BERT."
        )
    norm = settings.norm or architecture.norm
    if norm != architecture.norm and "rms" in (norm, architecture.norm):
        raise InputError(
            f"model.norm cannot change the {architecture.norm} norms of {settings.name} to {norm}. "
            "Remove the key."
        )
    return replace(architecture, norm=norm)


def _check_center(recipe: Recipe, architecture: Architecture) -> None:
    center, _ = recipe.task.target_scale or (0, 1)
    if center and not architecture.can_offset_output:
        raise InputError(
            f"A model of type {architecture.family} has no bias that could hold the targets' "
            f"center of {center:g} once it is saved. Use --set task.center=0"
        )


def _from_preset(recipe: Recipe, source: Source) -> Job[Start]:
    preset = PRESETS[recipe.model.name]
    architecture = from_preset(preset, recipe.model, 0, recipe.data.max_length, recipe.task.head)
    _check_length(recipe, architecture)
    if recipe.tokenizer.path:
        tokenizer = load_tokenizer((yield from locate(recipe.tokenizer.path)))
    else:
        specials = needed_specials(architecture, recipe.task.head)
        tokenizer = yield from source.train_tokenizer(recipe.tokenizer.vocab_size - len(specials))
    return Start(architecture, with_family_framing(tokenizer, architecture, recipe.task.head))


def _from_folder(recipe: Recipe) -> Job[Start]:
    model = recipe.model
    fixed = [
        f"model.{key}" for key in ModelSettings.FROM_SCRATCH if getattr(model, key) is not None
    ]
    if fixed:
        raise InputError(f"{fixed[0]} cannot change the shape of {model.name}. Remove the key.")
    folder = yield from open_model(model.name)
    check_family(recipe, folder.architecture.family)
    _check_length(recipe, folder.architecture)
    path = folder.path
    if recipe.tokenizer.path:
        path = yield from locate(recipe.tokenizer.path)
        yield Note(f"Using the tokenizer in {path}. It must be the one that the model learned.")
    tokenizer = load_tokenizer(path)
    if tokenizer.size > folder.architecture.vocab_size:
        raise InputError(
            f"The tokenizer in {path} has {tokenizer.size:,} tokens, but {model.name} knows only "
            f"{folder.architecture.vocab_size:,}. They do not belong together."
        )
    if tokenizer.size < 0.9 * folder.architecture.vocab_size:
        yield Note(f"The tokenizer in {path} has far fewer tokens than {model.name}. Is it whole?")
    trained = folder.trained
    if trained and trained.max_length and trained.max_length < recipe.data.max_length:
        yield Note(
            f"{model.name} was last trained at a length of {trained.max_length}, and "
            f"data.max_length is {recipe.data.max_length}: later positions may be untrained."
        )
    architecture = folder.architecture
    fine_tuned = model.pretrained and trained and not trained.task.pretraining
    if fine_tuned and not architecture.causal:  # its head expects the inputs that it learned on
        architecture = replace(architecture, segment_ids=gives_segment_ids(path, tokenizer))
    if not _keeps_own_framing(recipe, folder, path, tokenizer):
        tokenizer = with_family_framing(tokenizer, architecture, recipe.task.head)
    return Start(architecture, tokenizer, folder if model.pretrained else None)


def _keeps_own_framing(
    recipe: Recipe, folder: ModelFolder, path: Path, tokenizer: Tokenizer
) -> bool:
    """Whether transformers frames texts by this tokenizer's own template, and optk can too."""
    trained, head = folder.trained, recipe.task.head
    by_optk = trained and "optk" in read_json(folder.path / "config.json")
    if recipe.data.is_legacy or (trained and by_optk and not trained.own_framing):
        return False
    has_head = trained and trained.task.head == head and not trained.task.pretraining
    if folder.architecture.causal:
        return bool(has_head)
    config = read_tokenizer_config(path)
    if config.class_name is None or config.kind not in ("generic", "other"):
        return False  # the tokenizer's class sets its family's template
    has_specials = needed_specials(folder.architecture, head).keys() <= tokenizer.specials.keys()
    return bool(has_head) or (has_specials and can_frame(tokenizer, folder.architecture))


def check_family(recipe: Recipe, family: str) -> None:
    heads = FAMILIES[family].heads
    if recipe.task.head not in heads:
        fitting = ", ".join(name for name, task in TASK_SETTINGS.items() if task.head in heads)
        raise InputError(
            f"{recipe.model.name} is a model of type {family}, which cannot do the task "
            f"{recipe.task.name}. Choose another model or recipe, or one of the tasks {fitting}."
        )


def _check_length(recipe: Recipe, architecture: Architecture) -> None:
    if recipe.data.max_length > architecture.positions:
        raise InputError(
            f"data.max_length is {recipe.data.max_length}, but {recipe.model.name} has only "
            f"{architecture.positions} positions. Lower it with --set data.max_length=N"
        )
