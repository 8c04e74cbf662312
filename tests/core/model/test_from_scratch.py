"""A recipe's traits: the family that they make, and what is refused."""

import re

import numpy as np
import pytest
import torch
import transformers

from families import AUTO_CLASSES, recipe, save_family
from optk.batch import Example, pack
from optk.errors import InputError
from optk.events import finish
from optk.kernels import apply_kernels
from optk.model.folder import write_model
from optk.model.from_scratch import check_savable, from_preset
from optk.model.hf_config import read_config, write_config
from optk.model.network import Network
from optk.model.trained import Trained
from optk.recipe import read_recipe, revise, shipped_recipes
from optk.recipe.loading import parse_setting
from optk.recipe.presets import PRESETS
from optk.recipe.schema import ModelSettings
from optk.recipe.tasks import TASK_SETTINGS
from optk.run.plan import make_plan
from optk.run.resolver import resolve_recipe
from optk.run.setup import make_trainer, make_workload
from samples import CPU, logged, run, small_recipe

ROTARY = {"position_encoding": "rotary", "rotary_base": 100.0}
MODERN = ROTARY | {"norm_placement": "pre", "gated": True}
QWEN3 = MODERN | {"norm": "rms", "qk_norm": True, "bias": False}
PRESET_OF = {"mlm": "bert-tiny", "causal-lm": "gpt-tiny"}


def model_keys(traits):
    return {f"model.{key}": value for key, value in traits.items()}


def new_network(task, **traits):
    settings = ModelSettings(name=PRESET_OF[task], **traits)
    head = TASK_SETTINGS[task].head
    return Network(from_preset(PRESETS[settings.name], settings, 90, head=head), head)


@pytest.mark.parametrize(
    ("task", "traits", "model_type"),
    [
        ("mlm", ROTARY, "jina_embeddings_v3"),
        ("mlm", ROTARY | {"activation": "squared-relu"}, "jina_embeddings_v3"),
        ("mlm", MODERN, "modernbert"),
        ("mlm", MODERN | {"bias": False}, "modernbert"),
        ("causal-lm", {"norm_placement": "pre", "feed_forward": 96}, "gpt2"),
        ("causal-lm", ROTARY | {"norm_placement": "pre", "heads": 4}, "gpt_neox"),
        ("causal-lm", ROTARY | {"norm_placement": "pre", "tie_embeddings": False}, "gpt_neox"),
        ("causal-lm", QWEN3, "qwen3"),
        ("causal-lm", QWEN3 | {"activation": "squared-relu", "tie_embeddings": False}, "qwen3"),
    ],
)
@torch.no_grad()
def test_a_new_model_gives_the_same_logits_in_transformers(tmp_path, task, traits, model_type):
    check_savable(ModelSettings(name=PRESET_OF[task], **traits), TASK_SETTINGS[task]())
    network = new_network(task, **traits).fill({}).eval()
    torch.manual_seed(0)
    for weight in network.parameters():
        weight.add_(torch.randn_like(weight), alpha=0.05)
    trained = Trained(task=TASK_SETTINGS[task]())
    write_model(tmp_path, network.architecture, network.state_dict(), trained)
    theirs, report = AUTO_CLASSES[task].from_pretrained(tmp_path, output_loading_info=True)
    assert theirs.config.model_type == model_type
    assert not report["missing_keys"] and not report["unexpected_keys"]

    tokens = np.random.default_rng(0).integers(5, 90, 80)
    expected = theirs(torch.from_numpy(tokens)[None]).logits[0]
    for prepare in (lambda same: same, lambda plain: apply_kernels(plain, fused=True)):
        x = prepare(network).body(pack([Example(tokens, {})], CPU))
        ((_, logits),) = network.token_logits(x)
        torch.testing.assert_close(logits, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("task", "traits", "nearest"),
    [
        ("mlm-nsp", ROTARY, "jina_embeddings_v3, with --set task.name=mlm."),
        ("mlm", ROTARY | {"qk_norm": True}, "jina_embeddings_v3, with --set model.qk_norm=false."),
        ("mlm", ROTARY | {"norm_placement": "pre"}, "modernbert, with --set model.gated=true."),
        ("causal-lm", ROTARY | {"qk_norm": True}, "qwen3, with --set model.norm_placement=pre"),
    ],
)
def test_traits_that_no_family_holds_are_refused_with_keys_that_fit(task, traits, nearest):
    refused = revise(small_recipe(task, "never-read.txt"), model_keys(traits))
    with pytest.raises(InputError, match=re.escape(f"The nearest is {nearest}")) as error:
        finish(make_plan(refused))
    remedy = re.findall(r"--set ([\w.]+=[\w-]+)", str(error.value))
    fitting = revise(refused, *map(parse_setting, remedy))
    check_savable(fitting.model, fitting.task)
    architecture = from_preset(PRESETS[fitting.model.name], fitting.model, 90)
    assert nearest.startswith(architecture.family)


def test_a_comparison_trains_traits_that_no_family_holds(story):
    traits = ROTARY | {"qk_norm": True, "norm": "rms", "tie_embeddings": False}
    planned = revise(small_recipe("mlm-nsp", story), model_keys(traits))
    plan = finish(make_plan(planned, for_comparison=True))
    trainer, examples = finish(make_trainer(plan)), finish(make_workload(plan)).examples_of(1)
    losses = [trainer.step(examples, step, 3e-3).loss for step in range(1, 9)]
    assert losses[-1] < 0.8 * losses[0]
    for name in ("heads.output.weight", "body.blocks.0.qk_norm.key.weight"):
        assert trainer.masters[name].grad.any()


def test_a_pretrained_decoder_with_new_traits_loads_with_its_tokenizer(story, monkeypatch):
    monkeypatch.setattr("optk.run.training.write_report", lambda *_: None)
    keys = model_keys(QWEN3 | {"tie_embeddings": False, "zero_init": True})
    run(revise(small_recipe("causal-lm", story), keys, {"optimizer.name": "muon"}))
    first, *_, last = (line["loss"] for line in logged("run") if line["kind"] == "train")
    assert last < first
    theirs = transformers.AutoModelForCausalLM.from_pretrained("run/model")
    assert not theirs.lm_head.weight.equal(theirs.model.embed_tokens.weight)
    tokenizer = transformers.AutoTokenizer.from_pretrained("run/model")
    assert tokenizer.decode(tokenizer("Ada sails").input_ids).strip() == "Ada sails"


@pytest.mark.parametrize(("hidden", "heads", "factor"), [(32, 1, 2), (128, 4, 1), (512, 16, 0.5)])
def test_a_recipe_carries_its_learning_rate_and_init_over_to_another_width(
    story, hidden, heads, factor
):
    keys = {"data.train": str(story), "data.max_length": 16, "model.hidden": hidden}
    recipe = read_recipe("gpt-fast", keys, {"model.layers": 1, "schedule.name": "constant"})
    plan = finish(make_plan(recipe))
    assert plan.start.architecture.heads == heads
    assert finish(make_workload(plan)).learning_rate(500) == pytest.approx(0.012 * factor)
    matrix = finish(make_trainer(plan)).masters["body.blocks.0.qkv.weight"]
    assert matrix.std().item() == pytest.approx(0.03 * factor, rel=0.05)


def test_a_number_of_heads_replaces_the_recipes_head_size():
    recipe = read_recipe("bert-fast", {"model.heads": 1})
    assert from_preset(PRESETS["bert-tiny"], recipe.model, 90).heads == 1


def test_heads_and_head_size_together_are_refused():
    with pytest.raises(InputError, match="either heads or head_size"):
        read_recipe("bert-fast", {"model.heads": 1, "model.head_size": 32})


FROM_SCRATCH = [
    name
    for name in shipped_recipes()
    if read_recipe(name).task.pretraining and not read_recipe(name).model.pretrained
]


@pytest.mark.parametrize("name", FROM_SCRATCH)
def test_every_shipped_recipes_model_has_the_same_size_in_transformers(name):
    shipped = read_recipe(name)
    check_savable(shipped.model, shipped.task)
    head = shipped.task.head
    architecture = from_preset(PRESETS[shipped.model.name], shipped.model, 100, head=head)
    config = transformers.AutoConfig.for_model(**write_config(architecture))
    auto_class = AUTO_CLASSES.get(shipped.task.name, transformers.AutoModelForPreTraining)
    with torch.device("meta"):
        theirs = auto_class.from_config(config)
    assert Network(architecture, head).parameter_count() == theirs.num_parameters()


@pytest.mark.parametrize(
    ("keys", "model_type"),
    [
        ({}, "gpt_neox"),
        ({"model.name": "gpt-mini", "data.train": "books"}, "gpt_neox"),
        ({"task.name": "mlm"}, "jina_embeddings_v3"),
        ({"task.name": "permutation-lm"}, "jina_embeddings_v3"),
        ({"task.name": "mlm-nsp"}, "bert"),
    ],
)
def test_pretraining_without_a_recipe_has_rotary_positions_where_a_family_can(keys, model_type):
    model = finish(resolve_recipe(None, keys)).model
    assert from_preset(PRESETS[model.name], model, 90).family == model_type


@pytest.mark.parametrize(
    ("setting", "message"),
    [({"use_parallel_residual": True}, "use_parallel_residual"), ({"rotary_pct": 0.5}, "0.5 of")],
)
def test_a_gpt_neox_that_computes_otherwise_is_refused(setting, message):
    config = save_family("model", "gpt_neox", **setting).config.to_dict()
    with pytest.raises(InputError, match=message):
        read_config(config, "model")


def test_zero_init_makes_new_blocks_pass_their_input_on_and_changes_no_other_weight():
    zeroed = new_network("causal-lm", **QWEN3).fill({}, zero_init=True).eval()
    tokens = np.arange(8)
    expected = zeroed.body.final_norm(zeroed.body.tokens.weight[tokens])
    assert zeroed.body(pack([Example(tokens, {})], CPU)).equal(expected)
    usual = new_network("causal-lm", **QWEN3).fill({}).state_dict()
    changed = [
        name for name, weight in zeroed.state_dict().items() if not weight.equal(usual[name])
    ]
    assert len(changed) == 2 * 2  # the blocks, and the branches of each


@pytest.mark.parametrize("hidden", [128, 256, 768])
def test_a_gated_layer_has_about_as_many_parameters_as_a_plain_one(hidden):
    plain, gated = (new_network("mlm", hidden=hidden, gated=gated) for gated in (False, True))
    assert gated.parameter_count() == pytest.approx(plain.parameter_count(), rel=0.03)


def test_rotary_positions_need_their_key_and_heads_of_an_even_size():
    with pytest.raises(InputError, match="rotary_base needs position_encoding"):
        small_recipe("mlm", "story.txt", model__rotary_base=100)
    with pytest.raises(InputError, match=r"is 5\. Make it even"):
        new_network("mlm", hidden=10, heads=2, **ROTARY)


@pytest.mark.parametrize("key", [{"model.bias": False}, {"model.norm": "rms"}])
def test_a_trained_models_traits_cannot_change(key):
    save_family("base", "bert")
    with pytest.raises(InputError, match=f"{next(iter(key))} cannot change"):
        finish(make_plan(recipe("mlm", **key)))


def test_a_center_that_a_saved_model_could_not_hold_is_refused():
    save_family("base", "qwen3")
    with pytest.raises(InputError, match=r"no bias .* --set task.center=0"):
        finish(make_plan(recipe("regress", **{"task.center": 5})))


@pytest.mark.parametrize("key", [{"num_key_value_heads": 2}, {"head_dim": 16}])
def test_a_qwen3_with_shared_or_wider_heads_is_refused(key):
    transformers.Qwen3Config(
        hidden_size=32, num_attention_heads=4, **{"num_key_value_heads": 4, "head_dim": 8} | key
    ).save_pretrained("base")
    with pytest.raises(InputError, match=next(iter(key))):
        recipe("classify")
