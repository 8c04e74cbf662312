"""Each family against `transformers`, through the plain model and through the kernels."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from families import FAMILIES, has_auto_class, pretraining_task, save_family
from optk.batch import Example, pack
from optk.events import finish
from optk.kernels import apply_kernels, linear, private_ops
from optk.model.folder import open_model
from optk.model.hf_weights import export_weights
from optk.model.network import Network
from optk.recipe.tasks import TASK_SETTINGS
from samples import CPU

WIDTH = 128  # from here on, the matmul kernels are used
LENGTHS = [5, 71, 2, 33, 120, 17]
CASES = [
    (family, task)
    for family in FAMILIES
    for task in (pretraining_task(family), "classify", "choice", "tag", "squad")
    if has_auto_class(family, task)
]


def load(task):
    folder = finish(open_model("model"))
    settings = folder.trained.task if folder.trained else TASK_SETTINGS[task]()
    weights = finish(folder.read_weights(settings))
    network = Network(folder.architecture, settings.head)
    assert weights.keys() == network.state_dict().keys()
    return network.fill(weights).eval(), settings.head


def random_examples():
    random = np.random.default_rng(0)
    return [Example(random.integers(5, 90, length), {}, length // 2) for length in LENGTHS]


def reference_logits(reference, task, example):
    inputs = {"input_ids": torch.from_numpy(example.tokens)[None]}
    inputs["attention_mask"] = torch.ones_like(inputs["input_ids"])
    if getattr(reference.config, "type_vocab_size", 1) > 1:
        positions = torch.arange(len(example.tokens))[None]
        inputs["token_type_ids"] = (positions >= example.second_segment).long()
    if task == "choice":
        inputs = {name: tensor[None] for name, tensor in inputs.items()}
    output = reference(**inputs)
    if task == "squad":
        return torch.stack([output.start_logits[0], output.end_logits[0]], dim=-1)
    return output.logits if task in ("classify", "choice") else output.logits[0]


def logits_and_loss(network, task, batch, labels):
    if task in ("classify", "choice") and network.architecture.pooling == "mean":
        x = network.mean_of_sequences(network.body(batch), batch)
    elif task in ("classify", "choice"):
        x = network.body(batch, network.summary_rows(batch))
    else:
        x = network.body(batch)[: sum(LENGTHS)]
    if task not in ("causal-lm", "mlm"):
        logits = network.logits(x)
        return logits, any_loss(logits, labels)
    with torch.no_grad():
        logits = torch.cat([chunk for _, chunk in network.token_logits(x)])
    return logits, network.token_loss(x, labels) / len(labels)


def any_loss(logits, labels):
    return logits.sin().mean() if labels is None else F.cross_entropy(logits, labels)


@pytest.mark.parametrize(("family", "task"), CASES)
def test_outputs_and_all_gradients_match_transformers(family, task):
    reference, examples = save_family("model", family, task, WIDTH, 0.05), random_examples()
    expected = torch.cat([reference_logits(reference, task, example) for example in examples])
    labels = torch.arange(len(expected)) % 90 if task in ("causal-lm", "mlm") else None
    any_loss(expected, labels).backward()
    # A tied weight has two names.
    theirs = dict(reference.named_parameters(remove_duplicate=False))
    if family == "gpt_neox" and task == "causal-lm":  # its files keep the layer's older name
        theirs["embed_out.weight"] = reference.get_output_embeddings().weight

    plain, head = load(task)
    for prepare in (lambda same: same, apply_kernels, partial(apply_kernels, fused=True)):
        network = prepare(copy.deepcopy(plain))
        logits, loss = logits_and_loss(network, task, pack(examples, CPU), labels)
        loss.backward()
        gradients = {name: weight.grad for name, weight in network.named_parameters()}
        gradients = export_weights(gradients, network.architecture, head)
        torch.testing.assert_close(logits, expected, atol=1e-4, rtol=0)
        assert {theirs[name] for name in gradients} == set(reference.parameters())
        for name, gradient in gradients.items():
            torch.testing.assert_close(gradient, theirs[name].grad, atol=1e-4, rtol=0)


@pytest.fixture(autouse=True)
def onednn_wherever_it_runs(monkeypatch):
    """optk leaves it out where it is slower, but these tests should cover it on any x86 CPU."""
    if torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        monkeypatch.setitem(linear._ONEDNN, torch.float32, True)


def test_the_oracles_width_takes_the_matmul_kernel_and_the_plain_model_does_not(monkeypatch):
    if not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        pytest.skip("oneDNN is used only on x86")
    save_family("model", "bert", width=WIDTH)
    (network, _), batch = load("mlm"), pack(random_examples(), CPU)
    assert private_ops.onednn_linear_works(torch.float32)
    calls, real = [], private_ops.onednn_linear
    monkeypatch.setattr(private_ops, "onednn_linear", lambda *args: calls.append(1) or real(*args))
    network.body(batch)
    assert not calls
    apply_kernels(network).body(batch)
    assert len(calls) == 2 * 4  # the blocks, and the linear layers of each


@pytest.mark.parametrize("family", ["bert", "modernbert", "gpt2"])
@pytest.mark.parametrize("frozen", ["weight", "bias", "blocks.0", "tokens"])
def test_the_kernels_give_the_plain_gradients_beside_frozen_weights(family, frozen):
    task = pretraining_task(family)
    save_family("model", family, width=WIDTH)
    network, _ = load(task)
    for name, weight in network.named_parameters():
        weight.requires_grad_(frozen not in name)
    trained = [weight for weight in network.parameters() if weight.requires_grad]
    batch, labels = pack(random_examples(), CPU), torch.arange(sum(LENGTHS)) % 90
    plain, fast = (
        torch.autograd.grad(logits_and_loss(prepare(network), task, batch, labels)[1], trained)
        for prepare in (lambda plain: plain, apply_kernels)
    )
    torch.testing.assert_close(fast, plain, atol=1e-4, rtol=0)


def test_what_modernbert_keeps_for_its_gradient_grows_linearly_up_to_8192_tokens():
    save_family("model", "modernbert", max_position_embeddings=8192)
    body = apply_kernels(load("mlm")[0]).train().body

    def saved_bytes(length):
        storages = {}

        def keep(tensor):
            storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
            body(pack([Example(np.arange(length) % 90, {})], CPU))
        return sum(storage.nbytes() for storage in storages.values())

    assert saved_bytes(8192) < 4.2 * saved_bytes(2048)
