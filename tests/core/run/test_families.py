"""Each family trains on each task, resumes, and is saved as `transformers` loads it."""

import pytest
import torch
import transformers

import optk
from families import (
    AUTO_CLASSES,
    DECODERS,
    FAMILIES,
    has_auto_class,
    pretraining_task,
    recipe,
    save_family,
)
from samples import (
    assert_same_run,
    run,
    stop_after,
)

TEXT = "Ada sails to Oslo, and Bo writes from Lima."


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("optk.run.training.write_report", lambda *_: None)


def check_language_model(ours, theirs, tokenizer):
    if tokenizer.mask_token is None:
        inputs = tokenizer("Ada", return_tensors="pt")
        made = theirs.generate(**inputs, max_new_tokens=8, do_sample=False)[0]
        text = tokenizer.decode(made, skip_special_tokens=True)
        assert ("Ada" + "".join(ours.generate("Ada", 8))).lower().split() == text.lower().split()
        return
    before, after = (tokenizer(text).input_ids for text in ("Ada sails to", " Oslo"))
    ids = torch.tensor([[*before[:-1], tokenizer.mask_token_id, *after[1:]]])
    best = theirs(ids).logits[0, len(before) - 1].softmax(-1).max()
    candidates = ours.predict("Ada sails to [MASK] Oslo")["candidates"][0]
    assert candidates[0]["probability"] == pytest.approx(best.item(), abs=1e-5)


def check_pair(ours, theirs, tokenizer):
    logits = theirs(**tokenizer("Ada", TEXT, return_tensors="pt")).logits[0]
    found = list(ours.predict("Ada", pair=TEXT)["probabilities"].values())
    assert found == pytest.approx(logits.softmax(-1).tolist(), abs=1e-5)


def check_number(ours, theirs, tokenizer):
    expected = theirs(**tokenizer(TEXT, return_tensors="pt")).logits.item()
    # Qwen3 has no bias to start at the targets' mean, and two steps do not take it there.
    assert 200_000 < expected < 300_000 or theirs.config.model_type == "qwen3"
    assert ours.predict(TEXT)["prediction"] == pytest.approx(expected, rel=1e-5)


def check_choice(ours, theirs, tokenizer):
    choices = ["Oslo", "to Lima"]
    inputs = tokenizer([TEXT] * 2, choices, padding=True, return_tensors="pt")
    logits = theirs(**{name: tensor[None] for name, tensor in inputs.items()}).logits[0]
    found = ours.predict(TEXT, choices=choices)["probabilities"]
    assert found == pytest.approx(logits.softmax(-1).tolist(), abs=1e-5)


def check_tags(ours, theirs, tokenizer):
    words = ["Ada", "sails", "to", "Oslo"]
    inputs = tokenizer(words, is_split_into_words=True, return_tensors="pt")
    spans = map(inputs.word_to_tokens, range(len(words)))
    is_decoder = theirs.config.model_type in DECODERS
    rows = [span.end - 1 if is_decoder else span.start for span in spans]
    expected = theirs(**inputs).logits[0, rows].softmax(-1).amax(-1).tolist()
    assert ours.predict(tokens=words)["probabilities"] == pytest.approx(expected, abs=1e-5)


def check_answer(ours, theirs, tokenizer):
    inputs = tokenizer("Where?", TEXT, return_tensors="pt")
    start, end = (logits[0].softmax(-1) for logits in theirs(**inputs)[:2])
    context = [position for position, text in enumerate(inputs.sequence_ids()) if text == 1]
    spans = [(first, last) for first in context for last in context if 0 <= last - first < 30]
    first, last = max(spans, key=lambda span: start[span[0]] * end[span[1]])
    answer = ours.predict(question="Where?", context=TEXT)
    characters = slice(inputs.token_to_chars(first).start, inputs.token_to_chars(last).end)
    assert answer["answer"] == TEXT[characters].strip()
    assert answer["probability"] == pytest.approx((start[first] * end[last]).item(), rel=1e-3)


CHECKS = {
    "pretraining": check_language_model,
    "classify": check_pair,
    "regress": check_number,
    "choice": check_choice,
    "tag": check_tags,
    "squad": check_answer,
}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("task", CHECKS)
def test_a_trained_model_answers_in_transformers_as_it_does_in_optk(family, task):
    check = CHECKS[task]
    task = pretraining_task(family) if task == "pretraining" else task
    save_family("base", family)
    summary = run(recipe(task, "pairs" if task == "classify" else None))
    scores = optk.evaluate("run", settings={"train.precision": "fp32"})
    assert scores["metrics"]["loss"] == pytest.approx(summary["metrics"]["loss"], rel=1e-4)

    loads_head = has_auto_class(family, task)
    auto_class = AUTO_CLASSES[task] if loads_head else transformers.AutoModel
    theirs, report = auto_class.from_pretrained("run/model", output_loading_info=True)
    assert not report["missing_keys"]
    if loads_head:
        assert not report["unexpected_keys"]
        with torch.no_grad():
            tokenizer = transformers.AutoTokenizer.from_pretrained("run/model")
            check(optk.load_model("run"), theirs, tokenizer)


@pytest.mark.parametrize("family", [name for name in FAMILIES if name not in DECODERS])
def test_an_encoder_is_fine_tuned_on_the_inputs_that_its_tokenizer_makes(family):
    save_family("base", family)
    run(recipe("classify", "pairs"))
    base, saved = map(transformers.AutoTokenizer.from_pretrained, ("base", "run/model"))
    for texts in ([TEXT], ["Where  is Ada?", TEXT]):
        assert saved(*texts).input_ids == base(*texts).input_ids


@pytest.mark.parametrize("family", FAMILIES)
def test_a_stopped_run_in_bf16_with_dropout_resumes_bit_for_bit(family):
    save_family("base", family)
    keys = {"train.steps": 4, "train.precision": "bf16", "model.dropout": 0.1}
    planned = recipe("classify", **keys)
    run(planned, "whole")
    stop_after(planned, 2)
    run(planned, resume=True)
    assert_same_run("run", "whole")


def test_generating_stops_at_the_end_of_text_token():
    model = save_family("base", "gpt2")
    with torch.no_grad():  # so that the first token is always the likeliest
        model.transformer.ln_f.bias.copy_(1000 * model.transformer.wte.weight[0])
    model.save_pretrained("base")
    assert "".join(optk.load_model("base").generate("Ada", 5)) == ""


def test_a_task_that_a_family_lacks_is_refused_with_those_that_it_has():
    save_family("base", "roberta")
    with pytest.raises(optk.InputError, match=r"roberta, which cannot do the task mlm-nsp.*tag"):
        run(recipe("mlm", **{"task.name": "mlm-nsp"}))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_config_that_turns_the_direction_of_attention_is_refused(family):
    model = save_family("base", family)
    model.config.is_causal = family not in DECODERS
    model.config.save_pretrained("base")
    with pytest.raises(optk.InputError, match="is_causal"):
        optk.load_model("base")


def test_electras_dropout_before_the_score_of_a_choice_is_used_and_saved(monkeypatch):
    used = set()
    monkeypatch.setattr("optk.kernels.dropout.dropout", lambda x, p: used.add(p) or x)
    config = save_family("base", "electra").config
    config.summary_last_dropout = 0.4
    config.save_pretrained("base")
    run(recipe("choice", **{"model.dropout": None}))
    assert 0.4 in used
    assert transformers.AutoConfig.from_pretrained("run/model").summary_last_dropout == 0.4


@pytest.mark.parametrize("family", [name for name in FAMILIES if name not in DECODERS])
def test_an_encoder_with_batch_normalisation_scores_the_same_once_saved(family):
    save_family("base", family)
    summary = run(recipe("classify", **{"model.norm": "batch"}))
    scores = optk.evaluate("run", settings={"train.precision": "fp32"})
    assert scores["metrics"]["loss"] == pytest.approx(summary["metrics"]["loss"], rel=1e-4)
