"""Optimizers against their equations in float64, and schedules against values worked by hand."""

import math
from pathlib import Path

import pytest
import torch

from optk.model.from_scratch import from_preset
from optk.model.network import Network
from optk.optim.schedules import lr_factor
from optk.optim.update import Update
from optk.recipe import read_recipe
from optk.recipe.optimizers import LIBRARY, OPTIMIZERS, OptimizerSettings
from optk.recipe.presets import PRESETS
from optk.recipe.schema import ModelSettings, ScheduleSettings


def update_of(weights, **settings):
    for weight in weights.values():
        weight.grad = torch.zeros_like(weight)
    return Update(weights, OptimizerSettings(**settings))


def gradient(theta, t):
    """It depends on the point, so that NAG's look-ahead matters."""
    return theta * torch.linspace(0.1, 2, 6) + torch.cos(t + torch.arange(6.0))


def reference(name, theta, learning_rates):
    """Ruder's overview, arXiv 1609.04747, line by line."""
    v = m = s = G = torch.zeros_like(theta)
    for t, eta in enumerate(learning_rates, 1):
        g = gradient(theta - 0.9 * v if name == "nag" else theta, t)
        if name == "sgd":
            theta = theta - eta * g
        elif name in ("momentum", "nag"):
            v = 0.9 * v + eta * g
            theta = theta - v
        elif name in ("adagrad", "rmsprop"):
            G = G + g**2 if name == "adagrad" else 0.9 * G + 0.1 * g**2
            theta = theta - eta * g / (G + 1e-8).sqrt()
        elif name == "adadelta":
            G = 0.9 * G + 0.1 * g**2
            delta = g * (s + 1e-6).sqrt() / (G + 1e-6).sqrt()
            s = 0.9 * s + 0.1 * delta**2
            theta = theta - eta * delta
        elif name == "adamax":
            m, G = 0.9 * m + 0.1 * g, torch.maximum(0.999 * G, g.abs() + 1e-8)
            theta = theta - eta * m / (1 - 0.9**t) / G
        elif name in ("amsgrad", "nadam"):
            m, G = 0.9 * m + 0.1 * g, 0.999 * G + 0.001 * g**2
            s, m_hat = torch.maximum(s, G) if name == "amsgrad" else G, m / (1 - 0.9**t)
            if name == "nadam":  # with Dozat's schedule of the momentum
                mu = [0.9 * (1 - 0.5 * 0.96 ** (n / 250)) for n in range(1, t + 2)]
                m_hat = mu[t] * m / (1 - math.prod(mu))
                m_hat = m_hat + (1 - mu[t - 1]) * g / (1 - math.prod(mu[:t]))
            theta = theta - eta * m_hat / ((s / (1 - 0.999**t)).sqrt() + 1e-8)
        else:
            assert name in ("adam", "adamw", "bert-adam"), f"Write the equation of {name} here."
            m, G = 0.9 * m + 0.1 * g, 0.999 * G + 0.001 * g**2
            m_hat, v_hat = (m, G) if name == "bert-adam" else (m / (1 - 0.9**t), G / (1 - 0.999**t))
            decay = 0 if name == "adam" else 0.01
            theta = theta - eta * (m_hat / (v_hat.sqrt() + 1e-8) + decay * theta)
        yield theta


@pytest.mark.parametrize("name", sorted(OPTIMIZERS.keys() - LIBRARY.keys() - {"muon"}))
def test_an_optimizer_follows_its_equation_for_100_steps_under_a_schedule(name):
    peak = 1.0 if name == "adadelta" else 0.02
    learning_rates = [peak * (1.1 + math.sin(t / 7)) for t in range(100)]
    weight = torch.linspace(-1, 1, 6)[None]
    update, expected = (
        update_of({"w": weight}, name=name),
        reference(name, weight.double(), learning_rates),
    )
    for t, (learning_rate, theta) in enumerate(zip(learning_rates, expected, strict=True), 1):
        weight.grad.copy_(gradient(weight, t))
        update.step(learning_rate)
        with update.evaluation_weights():
            torch.testing.assert_close(weight, theta.float(), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "size", "learning_rates", "last_step"),
    [
        ("adam", 1, [1], 1),
        ("bert-adam", 1, [1], 3.162),
        ("momentum", 1, [0.1, 0.01], 0.1),
        ("rmsprop", 1e-4, [1], 0.953),
        ("adagrad", 1e-4, [1], 0.707),
    ],
)
def test_steps_worked_by_hand(name, size, learning_rates, last_step):
    weight = torch.zeros(1)
    update = update_of({"w": weight}, name=name)
    weight.grad.fill_(size)
    for learning_rate in learning_rates:
        before = weight.item()
        update.step(learning_rate)
    assert before - weight.item() == pytest.approx(last_step, abs=1e-3)


@pytest.mark.parametrize("name", [*OPTIMIZERS, "torch.optim.Adam"])
def test_a_gain_never_decays_whatever_its_name_but_a_matrix_does(name):
    gain, matrix = torch.ones(4), torch.ones(2, 2)
    update = update_of({"odd": gain, "body.blocks.0.w": matrix}, name=name, weight_decay=0.1)
    for _ in range(1 + (name == "soap")):  # whose first step only sets its preconditioner up
        update.step(1.0)
    assert (gain[0].item(), matrix[0, 0].item()) == pytest.approx((1, 0.9))


def test_muon_takes_query_key_and_value_apart_and_leaves_the_rest_to_adamw():
    torch.manual_seed(0)
    shapes = {"body.blocks.0.qkv.weight": (24, 8), "body.blocks.0.qkv.bias": (24,)}
    shapes |= {"body.tokens.weight": (9, 8), "heads.span.weight": (2, 8)}
    weights = {name: torch.randn(shape) for name, shape in shapes.items()}
    qkv, *rest = weights.values()
    start = qkv.clone()
    apart, others = [part.clone() for part in qkv.chunk(3)], [weight.clone() for weight in rest]
    muon = torch.optim.Muon(apart, 0.01, weight_decay=0, adjust_lr_fn="match_rms_adamw")
    adamw = torch.optim.AdamW(others, 0.01, weight_decay=0)
    update = update_of(weights, name="muon", weight_decay=0)
    for _ in range(3):
        for weight in weights.values():
            weight.grad.normal_()
        for copy, gradient in zip(
            apart + others, [*qkv.grad.chunk(3), *(x.grad for x in rest)], strict=True
        ):
            copy.grad = gradient.clone()
        update.step(0.01), muon.step(), adamw.step()
    torch.testing.assert_close(rest, others)
    assert (qkv - torch.cat(apart)).norm() < 0.05 * (qkv - start).norm()  # torch's is in bf16


def test_the_manuals_own_optimizer_treats_embeddings_apart_by_name_and_resumes():
    page = (Path(__file__).parents[3] / "docs/optimizers.md").read_text(encoding="utf-8")
    Path("mine.py").write_text(page.split("```python\n")[1].split("```")[0], encoding="utf-8")
    network = Network(
        from_preset(PRESETS["gpt-tiny"], ModelSettings(name="gpt-tiny"), 300, 8), "lm"
    )
    weights = {name: torch.zeros(each.shape) for name, each in network.named_parameters()}
    update = update_of(weights, name="mine.SignMomentum", lr=0.1)
    for weight in weights.values():
        weight.grad.fill_(3)
    update.step(0.1)
    # The first average is (1 - gamma) g = 0.3. Embeddings move by 50 η times that, the rest by η.
    moved = {name: -weight.mean().item() for name, weight in weights.items()}
    embeddings = {"body.tokens.weight": 1.5, "body.positions.weight": 1.5}
    assert moved == pytest.approx(dict.fromkeys(weights, 0.1) | embeddings)
    resumed = update_of(weights, name="mine.SignMomentum", lr=0.1)
    resumed.load_state(*update.state())
    torch.testing.assert_close(resumed.state()[0], update.state()[0])


def test_a_shipped_recipes_adam_settings_yield_to_another_optimizer_but_the_users_do_not():
    rmsprop = read_recipe("gpt-tiny", {"optimizer.name": "rmsprop"}).optimizer
    assert (rmsprop.lr, rmsprop.gamma, rmsprop.eps, rmsprop.weight_decay) == (1e-3, 0.9, 1e-8, 0)
    assert (
        read_recipe("gpt-tiny", {"optimizer.lr": 0.5}, {"optimizer.name": "sgd"}).optimizer.lr
        == 0.5
    )
    adamw, expected = read_recipe("gpt-tiny", {"optimizer.name": "adamw"}), read_recipe("gpt-adamw")
    assert (adamw.optimizer, adamw.schedule) == (expected.optimizer, expected.schedule)
    assert read_recipe("mrpc", {"optimizer.name": "muon"}).optimizer.lr == 3e-5
    assert read_recipe("mrpc", {"optimizer.name": "schedule-free"}).schedule.name == "constant"


@pytest.mark.parametrize(
    ("name", "warmup", "factors"),
    [
        ("linear", 2, [0.5, 1, 1, 0.75, 0.5, 0.25]),
        ("linear", 0, [1, 0.75, 0.5, 0.25]),
        ("cosine", 0.25, [1, 1, 0.75, 0.25]),
        ("constant", 0.5, [0.5, 1, 1, 1]),
        ("linear", 4, [0.25, 0.5]),
        ("inverse-sqrt", 2, [0.5, 1, (2 / 3) ** 0.5, 0.5**0.5]),
        ("wsd", 2, [0.5, *[1] * 16, 0.75, 0.5, 0.25]),
    ],
)
def test_schedules_warm_up_and_decay(name, warmup, factors):
    schedule, steps = ScheduleSettings(name=name, warmup=warmup), len(factors)
    assert [lr_factor(schedule, n + 1, steps) for n in range(steps)] == pytest.approx(factors)
