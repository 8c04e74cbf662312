"""A comparison's weight decay, its ties, and variants that did not learn."""

import shutil
from functools import partial
from pathlib import Path

import pytest

from optk.compare.variants import make_variants
from optk.recipe import read_recipe
from samples import (
    as_json,
    optk,
    prose,
    save_reference,
    travel_questions,
    travel_rows,
    write_rows,
    write_squad,
)

OWN = "torch.optim.AdamW"
PRETRAIN = "compare-optimizers --data story.txt --trials 1 --seeds 2 --nproc 1 --out c --resume"
PRETRAIN += " --set model.hidden=16 --set tokenizer.vocab_size=330 --set data.max_length=24"
PRETRAIN += " --set train.steps=60 --set train.eval_every=60 --set train.batch_size=4"
PRETRAIN += " --set train.precision=fp32 --set optimizer.lr=0.03"


@pytest.fixture(autouse=True)
def text():
    Path("story.txt").write_text(prose(300))


@pytest.mark.parametrize(
    ("recipe", "keys", "adamw_decay", "class_decay"),
    [
        ("mrpc", {}, 0.01, 0.01),
        ("gpt-trial", {}, 0.1, 0.1),
        ("gpt-fast", {}, 0.1, 0.1),
        ("mrpc", {"optimizer.name": OWN}, 0.01, 0.01),
        ("mrpc", {"optimizer.weight_decay": 0}, 0, 0),
        ("mrpc", {"optimizer.name": OWN, "optimizer.weight_decay": 0.3}, 0.3, 0.3),
        ("mrpc", {"optimizer.options": {"weight_decay": 0.2}}, 0.01, 0),
        (
            "mrpc",
            {"optimizer.options": {"weight_decay": 0.2}, "optimizer.weight_decay": 0.2},
            0.2,
            0,
        ),
    ],
)
def test_a_users_class_decays_as_adamw_does_unless_told_otherwise(
    recipe, keys, adamw_decay, class_decay
):
    variants = make_variants(partial(read_recipe, recipe, keys), ["adamw", OWN], {}, keys)
    assert [variant.recipe.optimizer.weight_decay for variant in variants] == [
        adamw_decay,
        class_decay,
    ]


@pytest.mark.plots
def test_torchs_adamw_as_a_users_class_ties_with_adamw_and_neither_is_called_the_winner():
    line = f"{PRETRAIN} --optimizers adamw,{OWN} --set optimizer.betas=[0.9,0.98]"
    shown, results = optk(line).stdout, as_json(line)
    first, second = (standing["scores"] for standing in results["ranking"])
    assert first == pytest.approx(second, rel=1e-4)
    assert results["winner"] is None and set(results["tied"]) == {"adamw", OWN}
    for text in (shown, Path("c/report.html").read_text(), Path("c/winner.yaml").read_text()):
        assert "A tie between" in text
    assert read_recipe("c/winner.yaml").optimizer.name == results["ranking"][0]["name"]


def test_a_variant_that_is_no_better_than_token_counts_has_no_rank():
    line = f"{PRETRAIN} --vary optimizer.lr=1e-6,0.03"
    shown, results = optk(line).stdout, as_json(line)
    learned, stuck = results["ranking"]
    assert learned["score"] < results["unigram_loss"] < stuck["score"]
    assert (learned["rank"], stuck["rank"], stuck["status"]) == (1, None, "did not learn")
    assert (results["winner"], results["target"]) == (learned["name"], learned["score"])
    assert f"Hardly better than token counts, so not ranked: {stuck['name']}" in shown


def test_without_a_variant_that_learned_there_is_no_winner_but_still_a_recipe():
    results = as_json(f"{PRETRAIN} --vary optimizer.lr=1e-7,1e-6 --set train.steps=2")
    assert (results["winner"], results["tied"], results["target"]) == (None, [], None)
    assert Path("c/winner.yaml").read_text().startswith("# No winner")


@pytest.mark.parametrize("kind", ["classify", "multi", "regress", "tag", "squad"])
def test_a_fine_tuned_variant_that_only_guesses_has_no_rank(kind):
    save_reference("base", spread=0.02)
    if kind == "squad":
        data = write_squad("rows.json", travel_questions(120))
    else:
        data = write_rows("rows.jsonl", travel_rows(kind, 120))
    task = "classify --set task.multi_label=true" if kind == "multi" else kind
    results = as_json(
        f"compare-optimizers --task {task} --model base --data {data} --nproc 1 --trials 1 "
        "--seeds 1 --vary optimizer.lr=1e-9,3e-3 --set data.max_length=48 --set data.holdout=0.3 "
        "--set train.steps=80 --set train.eval_every=80 --set train.batch_size=8"
    )
    assert [(standing["lr"], standing["rank"]) for standing in results["ranking"]] == [
        (3e-3, 1),
        (1e-9, None),
    ]


def test_choices_that_cannot_be_learned_give_no_rank():
    save_reference("base", spread=0.02)
    rows = [{"context": f"row {n}", "choices": ["a", "b"], "label": n % 2} for n in range(80)]
    results = as_json(
        f"compare-optimizers --task choice --model base --data {write_rows('rows.jsonl', rows)} "
        "--optimizers adamw --nproc 1 --trials 1 --seeds 1 --set data.max_length=16 "
        "--set train.steps=2"
    )
    assert results["ranking"][0]["status"] == "did not learn"


def test_a_class_that_holds_its_own_default_decay_is_not_decayed_twice():
    Path("decaying.py").write_text(
        "import torch\n"
        "class Mine(torch.optim.SGD):\n"
        "    def __init__(self, params, lr, weight_decay=0.5):\n"
        "        assert weight_decay == 0\n"
        "        super().__init__(params, lr)\n"
    )
    as_json(f"{PRETRAIN} --optimizers decaying.Mine --set train.steps=2")


def test_a_class_is_run_again_once_its_file_changes_and_the_other_optimizers_are_not():
    source = "import torch\nclass Mine(torch.optim.SGD): ...\n"
    counts = []
    for edit in ("", "# edited\n"):
        Path("edited.py").write_text(source + edit)
        as_json(f"{PRETRAIN} --optimizers sgd,edited.Mine --set train.steps=2 --seeds 1")
        counts.append(len(list(Path("c/trials").iterdir())))
    assert counts == [4, 6]


def test_a_hopeless_trial_ends_early_and_the_fresh_seeds_run_whole():
    space = "--set 'optimizer.search={lr: [1e-6, 0.02]}' --set train.eval_every=10"
    line = f"{PRETRAIN} --optimizers adamw {space} --trials 2 --seeds 1"
    result, trials = optk(line), as_json(line)["trials"]
    assert [(row["lr"], row["pruned"], row["steps"] < 60) for row in trials] == [
        (0.02, False, False),
        (1e-6, True, True),
        (0.02, False, False),
    ]
    assert "pruned at learning rate 1e-06" in result.stderr
    assert "were ended early: adamw 1" in result.stdout


def test_a_comparison_of_the_first_release_resumes_without_training(monkeypatch):
    stored = Path(__file__).parents[2] / "stored"
    shutil.copytree(stored / "comparison-1", ".", dirs_exist_ok=True)
    shutil.copy(stored / "version-4/story.txt", ".")
    before = Path("c/trials.csv").read_text().splitlines()
    monkeypatch.delattr("optk.compare.workers.run_trial")
    for _ in range(2):  # the second time, from the migrated folder
        as_json(
            "compare-optimizers recipe.yaml --optimizers adamw --seeds 2 --out c --resume --nproc 1"
        )
        after = Path("c/trials.csv").read_text().splitlines()
        assert all(new.startswith(f"{old},") for old, new in zip(before, after, strict=True))
