import math
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from optk.errors import InputError
from optk.events import finish
from optk.inference.evaluating import evaluate
from optk.recipe import revise
from optk.recipe.tasks import MaskedLMSettings
from optk.run.plan import make_plan
from optk.run.saved import recipe_for
from optk.run.setup import make_workload
from optk.tasks.language.masked_lm import FOLLOWS
from optk.tasks.language.masking import Masker
from optk.tokenizer.loading import load_tokenizer
from samples import letters_vocabulary, logged, prose, run, save_reference, small_recipe

CLS, SEP, MASK = 2, 3, 4


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    path = tmp_path_factory.mktemp("vocabulary") / "vocab.txt"
    path.write_text("\n".join(letters_vocabulary()), encoding="utf-8")
    return load_tokenizer(path)


def text_file(content):
    Path("a.txt").write_text(content, encoding="utf-8")
    return "a.txt"


def test_the_masked_share_moves_linearly_over_the_run_and_dev_keeps_the_last(story):
    keys = {"train__steps": 5, "train__batch_size": 8, "data__max_length": 64}
    steady = finish(make_plan(small_recipe("mlm", story, **keys)))
    plan = finish(make_plan(small_recipe("mlm", story, task__initial_mask_rate=0.55, **keys)))
    workload = finish(make_workload(plan))
    for step, share in enumerate([0.55, 0.45, 0.35, 0.25, 0.15], 1):
        for example in workload.examples_of(step):
            wanted = share * (len(example.tokens) - 2)
            assert len(example.targets["mlm"].labels) == pytest.approx(wanted, abs=0.51)
    ours, usual = (p.splits.dev.example(0, np.random.default_rng(0)) for p in (plan, steady))
    assert ours.tokens.tolist() == usual.tokens.tolist()


def test_masking_takes_15_percent_and_treats_them_80_10_10(tokenizer):
    random = np.random.default_rng(0)
    tokens = np.array([CLS, *random.integers(5, tokenizer.size, 100_000), SEP])
    masked, (positions, labels) = Masker(tokenizer, MaskedLMSettings())(tokens, random)
    assert len(positions) == 15_000 and (labels == tokens[positions]).all()
    assert (np.delete(masked, positions) == np.delete(tokens, positions)).all()
    assert (masked[positions] == MASK).mean() == pytest.approx(0.8, abs=0.01)
    assert (masked[positions] == labels).mean() == pytest.approx(0.1, abs=0.01)
    assert (masked[positions] >= MASK).all()


@given(
    st.lists(st.text("xyz", min_size=1, max_size=5), min_size=1, max_size=30), st.integers(0, 99)
)
def test_whole_word_masking_takes_all_pieces_of_a_word_and_no_special_token(tokenizer, words, seed):
    tokens = np.array([CLS, *tokenizer.encode([" ".join(words)])[0], SEP])  # a piece a letter
    word_of = np.repeat(np.arange(len(words) + 2), [1, *map(len, words), 1])
    masker = Masker(tokenizer, MaskedLMSettings(whole_words=True))
    positions = masker(tokens, np.random.default_rng(seed))[1].positions
    assert len(positions) and positions.min() > 0 and positions.max() < len(tokens) - 1
    assert positions.tolist() == np.flatnonzero(np.isin(word_of, word_of[positions])).tolist()


def test_a_trained_tokenizer_knows_where_its_words_start(story):
    tokenizer = finish(make_plan(small_recipe("mlm", story))).start.tokenizer
    ids = np.array(tokenizer.encode(["Ada unravels Osloite. Zoë"])[0])
    words = np.split(ids, np.flatnonzero(tokenizer.word_starts(ids))[1:])
    assert [tokenizer.decode(word) for word in words] == ["Ada", "unravels", "Osloite", ".", "Zoë"]


def test_one_two_word_text_has_one_masked_token_and_a_finite_loss():
    recipe = small_recipe("mlm", text_file("two words"))
    example = finish(make_plan(recipe)).splits.train.example(0, np.random.default_rng(0))
    assert len(example.targets["mlm"].labels) == 1
    assert run(recipe)["steps"] == 6
    assert all(math.isfinite(line["loss"]) for line in logged("run"))


def test_a_text_too_short_to_predict_anything_is_refused():
    with pytest.raises(InputError, match="too short"):
        run(small_recipe("causal-lm", text_file("a")))
    assert not Path("run").exists()


def test_masks_are_fresh_each_epoch():
    keys = {"optimizer__lr": 1e-30, "model__dropout": 0, "data__holdout": 0}
    run(small_recipe("mlm", text_file(prose(4)), **keys))  # one example, and weights that stay
    assert len({line["loss"] for line in logged("run")}) == 6


@pytest.mark.parametrize(
    "content",
    [prose(900), prose(900, separator="\n\n"), prose(900, separator="\n").replace(".", "")],
    ids=["no blank line", "a blank line after each sentence", "lines without punctuation"],
)
def test_next_sentence_labels_are_half_and_half(content):
    examples = finish(make_plan(small_recipe("mlm-nsp", text_file(content)))).splits.train
    random = np.random.default_rng(0)
    labels = [
        examples.example(i % len(examples), random).targets["nsp"].labels for i in range(2000)
    ]
    assert len(np.concatenate(labels)) > 1900
    assert np.concatenate(labels).mean() == pytest.approx(0.5, abs=0.04)


def test_one_sentence_documents_are_refused_for_next_sentence_prediction():
    recipe = small_recipe("mlm-nsp", text_file(prose(300, separator="\n")), data__document="line")
    with pytest.raises(InputError, match=r"several sentences in a document.*task.name=mlm"):
        run(recipe)


@pytest.mark.parametrize("negatives", ["anywhere", "same-document"])
def test_b_follows_a_exactly_when_the_label_says_so_and_its_shape_tells_nothing(negatives):
    """Word wN has the id N, so the ids show where each segment came from."""
    random = np.random.default_rng(0)
    specials = letters_vocabulary()[:5]
    Path("vocab.txt").write_text("\n".join(specials + [f"w{n}" for n in range(5, 8005)]))
    Path("text").mkdir()
    for first in (5, 4005):
        ends = np.where(random.random(4000) < 0.15, "\n", " ")
        words = (f"w{first + n}{end}" for n, end in enumerate(ends))
        Path(f"text/{first}.txt").write_text("".join(words))
    keys = {"tokenizer__path": "vocab.txt", "task__negatives": negatives, "data__holdout": 0}
    examples = finish(make_plan(small_recipe("mlm-nsp", "text", **keys))).splits.train
    full, crossings = {True: [], False: []}, 0
    for index in list(range(len(examples))) * 4:
        example = examples.example(index, random)
        if not len(example.targets["nsp"].labels):
            continue
        tokens, cut = example.tokens, example.second_segment
        tokens[example.targets["mlm"].positions] = example.targets["mlm"].labels
        assert tokens[[0, cut - 1, -1]].tolist() == [CLS, SEP, SEP]
        follows = example.targets["nsp"].labels[0] == FOLLOWS
        assert follows == (tokens[cut] == tokens[cut - 2] + 1)
        assert not set(tokens[1 : cut - 1]) & set(tokens[cut:-1])
        full[follows].append(len(tokens) == 32)
        crossings += (tokens[1] < 4005) != (tokens[cut] < 4005)
    assert min(np.mean(full[True]), np.mean(full[False])) > 0.98
    assert (crossings == 0) == (negatives == "same-document")


@pytest.mark.parametrize("task", ["causal-lm", "mlm-nsp"])
def test_a_small_model_learns_more_than_token_counts(task):
    keys = {"train__steps": 250, "train__eval_every": 250, "train__batch_size": 16}
    summary = run(small_recipe(task, text_file(prose(2000)), optimizer__lr=0.01, **keys))
    assert math.log(summary["metrics"]["perplexity"]) < 0.7 * summary["unigram_loss"]


@pytest.mark.parametrize("task", ["causal-lm", "mlm-nsp"])
def test_eval_repeats_a_runs_own_scores_under_any_token_budget(task, story):
    summary = run(small_recipe(task, story, data__holdout=0.3))
    recipe = revise(finish(recipe_for("run")), {"train.precision": "fp32"})
    for budget in (32, 5000):
        scores = finish(evaluate(revise(recipe, {"train.token_budget": budget}))).scores
        assert scores.metrics == pytest.approx(summary["metrics"], rel=1e-4)


@pytest.mark.parametrize("model", ["run", "run/model"])
def test_eval_refuses_a_held_out_part_that_is_now_training_text(model, story):
    run(small_recipe("causal-lm", story))
    story.write_text(prose(60))  # now its end is text that was trained on
    with pytest.raises(InputError, match=r"No text is held out.*--data"):
        finish(evaluate(finish(recipe_for(model))))
    asked = finish(evaluate(finish(recipe_for(model, data=[str(story)]))))
    assert asked.scores.examples > 1 and asked.plan.source.overlap.on_training_data


def test_on_short_documents_a_pairs_length_says_nothing_of_its_label():
    lines = (prose(2 + number % 9, seed=number) for number in range(600))
    keys = {"data__document": "line", "data__max_length": 128}
    examples = finish(
        make_plan(small_recipe("mlm-nsp", text_file("".join(lines)), **keys))
    ).splits.train
    random, lengths = np.random.default_rng(0), {0: [], 1: []}
    for index in list(range(len(examples))) * 10:
        example = examples.example(index, random)
        for label in example.targets["nsp"].labels:
            lengths[label].append(len(example.tokens))
    for measure in (np.mean, np.std):
        assert measure(lengths[0]) == pytest.approx(measure(lengths[1]), rel=0.05)


def test_perplexity_on_a_text_is_that_of_transformers():
    reference = save_reference("model", "OpenAIGPTLMHeadModel")
    recipe = finish(recipe_for("model", data=[text_file(prose(3))]))
    ids = torch.tensor(load_tokenizer(Path("model")).encode([prose(3)]))
    scores = finish(evaluate(revise(recipe, {"train.precision": "fp32"}))).scores
    expected = reference(ids, labels=ids).loss.exp().item()
    assert scores.metrics["perplexity"] == pytest.approx(expected, rel=1e-4)
