"""Generation against transformers, and sampling against its distribution."""

from itertools import islice

import numpy as np
import pytest
import torch
import transformers

import optk
from optk.model.generation import Sampling, continue_tokens
from samples import DEVICES, network_in, save_reference


def greedy(reference, prompt, count):
    ids = reference.generate(torch.tensor([prompt]), max_new_tokens=count, do_sample=False)
    return ids[0, len(prompt) :].tolist()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("prompt", [[7], list(range(10, 40)), list(range(5, 95)) * 2])
def test_greedy_tokens_equal_transformers_and_go_on_past_the_context(prompt, device):
    reference = save_reference("model", "OpenAIGPTLMHeadModel", spread=0.5)
    network = network_in("model").eval().to(device)
    within = 97 - len(prompt[-96:])
    size = network.architecture.vocab_size
    made = list(islice(continue_tokens(network, prompt, 96, size, Sampling()), within + 40))
    assert made[:within] == greedy(reference, prompt[-96:], within)
    assert made[within:] == greedy(reference, [*prompt, *made[:within]][-48:], 40)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"temperature": 1}, [0.1, 0.4, 0.2, 0.3]),
        ({"temperature": 0.5}, [1 / 30, 16 / 30, 4 / 30, 9 / 30]),
        ({"top_k": 2}, [0, 4 / 7, 0, 3 / 7]),
        ({"top_p": 0.75}, [0, 4 / 9, 2 / 9, 3 / 9]),
        ({"temperature": 0, "top_k": 3}, [0, 1, 0, 0]),
    ],
)
def test_samples_follow_their_distribution(settings, expected):
    logits, random = torch.tensor([0.1, 0.4, 0.2, 0.3]).log(), np.random.default_rng(0)
    drawn = [Sampling(**settings).draw(logits, random) for _ in range(4000)]
    assert np.bincount(drawn, minlength=4) / 4000 == pytest.approx(expected, abs=0.025)


@pytest.mark.download
def test_gpt1_continues_a_text_as_it_does_in_transformers():
    name, prompt = "openai-community/openai-gpt", "the meaning of life is"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    reference = transformers.AutoModelForCausalLM.from_pretrained(name)
    expected = tokenizer.convert_ids_to_tokens(greedy(reference, tokenizer(prompt).input_ids, 40))
    made = "".join(optk.load_model(name).generate(prompt, 40))
    assert made == " " + "".join(expected).replace("</w>", " ").removesuffix(" ")
