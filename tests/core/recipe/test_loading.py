import runpy
import tempfile
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from optk.errors import InputError
from optk.recipe import read_recipe, revise, shipped_recipes, yaml_text
from optk.recipe.json_schema import json_schema
from optk.recipe.keys import KEYS, SECTION_CLASSES, flatten
from optk.recipe.loading import parse_setting
from optk.recipe.optimizers import OPTIMIZERS
from optk.recipe.tasks import TASK_NAMES


def load(text, *settings):
    Path("mine.yaml").write_text(text, encoding="utf-8")
    return read_recipe("mine.yaml", *map(parse_setting, settings))


def test_a_file_extends_a_shipped_recipe_and_set_wins_over_both():
    recipe = load("extends: bert-large\noptimizer: {lr: 5e-5}\nseed: 1\ndata:\n", "seed=2")
    assert (recipe.optimizer.lr, recipe.optimizer.eps, recipe.seed) == (5e-5, 1e-6, 2)
    assert (recipe.model.name, recipe.data.max_length) == ("bert-large", 512)


def test_extends_finds_a_file_beside_the_recipe():
    Path("sub").mkdir()
    Path("sub/base.yaml").write_text("extends: gpt1\nseed: 7")
    Path("sub/top.yaml").write_text("extends: base.yaml")
    assert read_recipe("sub/top.yaml").seed == 7


def test_scalars_mean_what_people_mean():
    assert yaml_text.parse("[5e-5, no, on, 1e6, 10_000, 010, 1:30, 2027-01-02, true]", "") == [
        *(5e-5, "no", "on", 1e6, 10_000, "010", "1:30", "2027-01-02", True)
    ]
    assert load("extends: gpt1\ntrain: {steps: 1e6}").train.steps == 1_000_000


def test_steps_replace_inherited_epochs_and_a_task_drops_keys_that_it_lacks():
    assert load("extends: gpt1", "train.steps=5").train.epochs is None
    assert load("extends: bert-base", "train.epochs=2").train.steps is None
    recipe = load("extends: bert-base\ntask: {negatives: anywhere, mask_rate: .2}", "task.name=mlm")
    assert recipe.task.model_dump(exclude_none=True) == {
        "name": "mlm",
        "mask_rate": 0.2,
        "whole_words": False,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2", "line 3: the key 'seed' is given twice"),
        (
            "optimizer: {weight_decy: 0}",
            "optimizer.weight_decy. Did you mean optimizer.weight_decay",
        ),
        ("lr: 1", "Did you mean optimizer.lr"),
        ("train: {steps: many}", "train.steps is 'many'"),
        ("train: {steps: true}", "train.steps is True"),
        ("train: {steps: 5, epochs: 1}", "steps or epochs, not both"),
        ("task: {name: mlm-nps}", "Did you mean mlm-nsp"),
        ("task: {mask_rate: 0.2}", "task.mask_rate is not a key of the task causal-lm"),
        ("model: gpt1", "model is a section"),
        ("data: {encoding: klingon}", "not the name of a text encoding"),
        ("train: [", "line 2"),
        ("seed: !!python/object/apply:os.getpid []", "line 2"),
    ],
)
def test_a_mistake_is_named(text, message):
    with pytest.raises(InputError, match=message):
        load(f"extends: gpt1\n{text}")


def test_a_recipe_that_extends_itself_is_refused():
    with pytest.raises(InputError, match="extends itself"):
        load("extends: mine.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_recipe_saved_on_windows_loads(encoding):
    Path("mine.yaml").write_bytes("extends: gpt1\r\nseed: 3\r\n".encode(encoding))
    assert read_recipe("mine.yaml").seed == 3


@pytest.mark.parametrize("name", shipped_recipes())
def test_a_shipped_recipe_survives_being_written_out(name):
    recipe = read_recipe(name, {"data.train": "1e5"})
    assert load(yaml_text.dump(recipe.model_dump())) == recipe


def test_the_paper_recipes_hold_the_papers_settings():
    keys = ["optimizer.lr", "schedule.name", "schedule.warmup"]
    keys += ["train.batch_size", "data.max_length"]
    for name, values in {
        "gpt1": [2.5e-4, "cosine", 2000, 64, 512],
        "bert-base": [1e-4, "linear", 10_000, 256, 512],
        "bert-large": [1e-4, "linear", 10_000, 256, 512],
    }.items():
        assert [flatten(read_recipe(name).model_dump())[key] for key in keys] == values


@given(
    st.sampled_from([*flatten(read_recipe("bert-base").model_dump()), "task", "model", "x.y.z"]),
    st.text("0123456789.e-[]{}:, abn'*&!", max_size=8),
)
def test_any_setting_loads_or_is_a_users_error(key, value):
    try:
        recipe = read_recipe("bert-base", parse_setting(f"{key}={value}"))
    except InputError as error:
        assert key.partition(".")[0] in str(error)
    else:
        assert recipe.task.name == "mlm-nsp"


VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=4)
    | st.sampled_from([*TASK_NAMES, *OPTIMIZERS, "auto", 1, 0.5]),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2)
    ),
    max_leaves=3,
)


@settings(max_examples=300)
@given(
    st.sampled_from(list(shipped_recipes())),
    st.dictionaries(st.sampled_from([*KEYS, *SECTION_CLASSES, "extends"]), VALUES, max_size=3),
)
def test_any_recipe_file_loads_or_is_a_users_error(parent, keys):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "a.yaml")).write_text(
            yaml_text.dump({"extends": parent} | keys), "utf-8"
        )
        try:
            recipe = read_recipe(path)
        except InputError as error:
            assert str(error).strip()
        else:
            assert revise(recipe).model_dump_json() == recipe.model_dump_json()


def test_the_docs_name_every_key_and_every_shipped_recipe():
    page = (Path(__file__).parents[3] / "docs/recipes.md").read_text(encoding="utf-8")
    assert [name for name in [*KEYS, *shipped_recipes()] if f"`{name}`" not in page] == []


def test_the_table_of_keys_is_the_schemas():
    script = runpy.run_path(str(Path(__file__).parents[3] / "docs/write_keys.py"))
    assert script["rewritten"]() == script["PAGE"].read_text(encoding="utf-8"), "Run `make docs`."


@pytest.mark.parametrize("name", shipped_recipes())
def test_the_json_schema_takes_a_recipe_as_typed_and_as_resolved(name):
    validator = jsonschema.Draft202012Validator(json_schema())
    validator.validate(yaml_text.parse(shipped_recipes()[name].read_bytes(), name))
    validator.validate(read_recipe(name, {"extras.curriculum": True}).model_dump())


@pytest.mark.parametrize(
    ("text", "right"),
    [
        ("{data: {train: a.txt}, extras: {gradient_noise: true}, task: {labels: [1, no]}}", True),
        (
            "{task: {name: mrpc}, optimizer: {name: mine.Rule, clip: null}, train: {steps: 1e6}}",
            True,
        ),
        ("{train.steps: 5, extras: {early_stopping.patience: 2}}", True),
        ("train.steps: many", False),
        ("optimizer: {name: adamm}", False),
        ("train: {stesp: 3}", False),
        ("train: {precision: int4}", False),
        ("model: {dropout: 1.5}", False),
    ],
)
def test_the_json_schema_tells_right_from_wrong(text, right):
    jsonschema.Draft202012Validator.check_schema(json_schema())
    assert (
        jsonschema.Draft202012Validator(json_schema()).is_valid(yaml_text.parse(text, "")) == right
    )
