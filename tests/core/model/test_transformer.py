"""The padding-free model against `transformers` on padded batches."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from optk.batch import Example, Targets, pack
from optk.model.from_scratch import from_preset
from optk.model.hf_weights import export_weights
from optk.model.network import Network
from optk.recipe.presets import PRESETS
from optk.recipe.schema import ModelSettings
from samples import CPU, DEVICES, network_in, save_reference, small_recipe, task_named, trainer_for

LENGTHS = [5, 71, 2, 33, 96, 17, 18]


def mixed_examples(task):
    random = np.random.default_rng(0)
    examples = []
    for length in LENGTHS:
        tokens, labels = random.integers(5, 90, (2, length))
        first, some = np.array([0]), np.sort(random.permutation(length)[: length // 5 + 1])
        targets = {
            "causal-lm": {"next_token": Targets(np.arange(length - 1), tokens[1:])},
            "mlm-nsp": {"mlm": Targets(some, labels[some]), "nsp": Targets(first, labels[:1] % 2)},
            "squad": {"start": Targets(first, some[:1]), "end": Targets(first, some[-1:])},
        }
        examples.append(Example(tokens, targets[task], second_segment=length // 2))
    return examples


def padded(rows, fill=0):
    return pad_sequence([torch.as_tensor(row) for row in rows], True, fill)


def reference_inputs(examples, segments):
    inputs = {
        "input_ids": padded(example.tokens for example in examples),
        "attention_mask": padded(np.ones_like(example.tokens) for example in examples),
    }
    if segments:
        rows = (np.arange(len(each.tokens)) >= each.second_segment for each in examples)
        inputs["token_type_ids"] = padded(rows).long()
    return inputs


def reference_loss(reference, task, examples):
    inputs = reference_inputs(examples, segments=task != "causal-lm")
    padding = inputs["attention_mask"] == 0

    def labels(term):
        return torch.tensor([example.targets[term].labels[0] for example in examples])

    if task == "causal-lm":
        return reference(**inputs, labels=inputs["input_ids"].masked_fill(padding, -100)).loss
    if task == "squad":
        # transformers lets padding into this softmax, so its own loss depends on the batch.
        output = reference(**inputs)
        start = F.cross_entropy(output.start_logits.masked_fill(padding, -1e9), labels("start"))
        return (
            start + F.cross_entropy(output.end_logits.masked_fill(padding, -1e9), labels("end"))
        ) / 2
    masked = torch.full_like(inputs["input_ids"], -100)
    for row, example in zip(masked, examples, strict=True):
        row[example.targets["mlm"].positions] = torch.as_tensor(example.targets["mlm"].labels)
    return reference(**inputs, labels=masked, next_sentence_label=labels("nsp")).loss


KINDS = {
    "causal-lm": "OpenAIGPTLMHeadModel",
    "mlm-nsp": "BertForPreTraining",
    "squad": "BertForQuestionAnswering",
}


@pytest.mark.parametrize("task", KINDS)
def test_every_tokens_output_matches_transformers(task):
    reference, examples = save_reference("model", KINDS[task]), mixed_examples(task)
    inputs = reference_inputs(examples, segments=task != "causal-lm")
    expected = reference.base_model(**inputs).last_hidden_state[inputs["attention_mask"] == 1]
    actual = network_in("model", task).body(pack(examples, CPU))[: sum(LENGTHS)]
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("budget", [10_000, 100])
@pytest.mark.parametrize("task", KINDS)
def test_the_loss_and_every_gradient_match_transformers(task, budget, device):
    reference, examples = save_reference("model", KINDS[task]), mixed_examples(task)
    expected = reference_loss(reference, task, examples)
    expected.backward()

    recipe = small_recipe(task, "unused", train__token_budget=budget)
    trainer = trainer_for(network_in("model", task), task_named(task), recipe, device)
    assert trainer.accumulate(examples, step=1).item() == pytest.approx(expected.item(), abs=1e-4)
    gradients = {name: master.grad.cpu() for name, master in trainer.masters.items()}
    gradients = export_weights(gradients, trainer.network.architecture, recipe.task.head)
    wanted = {name: parameter.grad for name, parameter in reference.named_parameters()}
    torch.testing.assert_close(gradients, wanted, atol=1e-4, rtol=0)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("task", KINDS)
def test_bf16_gives_nearly_the_gradient_of_fp32(task, device):
    save_reference("model", KINDS[task], spread=0.05)
    gradients = {}
    for precision in ("fp32", "bf16"):
        recipe = small_recipe(task, "unused", train__token_budget=4000, train__precision=precision)
        trainer = trainer_for(network_in("model", task), task_named(task), recipe, device)
        trainer.accumulate(mixed_examples(task) * 30, step=1)  # sums in bf16 would stall
        gradients[precision] = {name: master.grad for name, master in trainer.masters.items()}
    for name, exact in gradients["fp32"].items():
        assert gradients["bf16"][name].dtype == torch.float32
        assert (gradients["bf16"][name] - exact).norm() < 0.05 * exact.norm() + 1e-3, name


@pytest.mark.parametrize("task", ["causal-lm", "mlm-nsp"])
def test_editing_one_document_leaves_the_next_ones_output_alone(task):
    save_reference("model", KINDS[task])
    body = network_in("model", task).body
    second = Example(np.arange(20, 30), {})
    one, other = (
        body(pack([Example(first, {}), second], CPU))[9:19]
        for first in (np.arange(5, 14), np.arange(40, 49))
    )
    assert torch.equal(one, other)


@pytest.mark.parametrize(
    ("preset", "vocabulary", "head", "published"),
    [
        ("gpt1", 40478, "causal_lm", 116_534_784),
        ("bert-base", 30522, "sequence", 109_482_240 + 769),
        ("bert-base", 30522, "next_sentence", 110_106_428),
        ("bert-large", 30522, "sequence", 335_141_888 + 1025),
        ("bert-large", 30522, "next_sentence", 336_226_108),
    ],
)
def test_parameter_counts_are_the_published_ones(preset, vocabulary, head, published):
    architecture = from_preset(PRESETS[preset], ModelSettings(name=preset), vocabulary)
    assert Network(architecture, head).parameter_count() == published
