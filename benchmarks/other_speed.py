"""Benchmarks of whole commands, generation, optimizer steps, data preparation and start-up."""

import json
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import torch

from optk.model.network import Network
from optk.optim.update import Update
from optk.recipe.optimizers import OptimizerSettings
from processes import OPTK, PEER, Training, alternate, ratios, spread, timed
from training_speed import DEVICE, FULL_SIZE, architecture_of, best_seconds

HEADER = "| Job | Peer, seconds | optk, seconds | Ratio |\n|---|---|---|---|"
PROMPT = (
    "it was the best of days and it was the end of a long war , and the old man said that "
    "he would not go home before the sun came up ."
)
PREDICT = """
import json, statistics, sys, timeit, optk
model = optk.load_model(sys.argv[1])
texts = [json.loads(line)["text"] for line in open(sys.argv[2])]
print(statistics.median([timeit.timeit(lambda: model.predict(t), number=1) for t in texts][10:]))
"""
GENERATE = """
import sys, time, optk
model = optk.load_model(sys.argv[1])
for count in (2, 128):
    start = time.perf_counter()
    "".join(model.generate(sys.argv[2], count))
print(time.perf_counter() - start)
"""


def row(title, theirs, ours, format_spec=".1f"):
    cells = (
        spread(theirs, format_spec),
        spread(ours, format_spec),
        spread(ratios(theirs, ours), ".2f"),
    )
    return f"| {title} | {' | '.join(cells)} |"


def seconds_of(inputs, command):
    """Return a function that times `command`, giving it a new folder every time."""

    def run():
        with tempfile.TemporaryDirectory(dir=inputs.scratch) as folder:
            return timed(command(Path(folder)))[0]

    return run


def fine_tuning(inputs, data, dev):
    model = inputs.model("bert-base")
    command = [*OPTK, "finetune", "--task", "classify", "--model", model, "--data", data]
    return [*command, "--dev", dev, "--set=train.epochs=1", "--set=train.batch_size=32"]


def epoch(inputs, rounds):
    """A first run has no compiled kernels or cached data. Its model is kept for `classifier`."""
    files = inputs.file("MRPC"), inputs.file("MRPC/dev")
    command = fine_tuning(inputs, *files)

    def first_run(folder):
        shutil.rmtree(inputs.scratch / "classifier", ignore_errors=True)
        caches = f"NUMBA_CACHE_DIR={folder}/kernels", f"OPTK_CACHE={folder}/data"
        return ["env", *caches, *command, "--out", inputs.scratch / "classifier"]

    sides = [
        seconds_of(inputs, lambda out: [*PEER, "epoch", inputs.model("bert-base"), *files, out]),
        seconds_of(inputs, first_run),
    ]
    theirs, first = alternate(sides, rounds)
    yield HEADER
    yield row("one epoch of MRPC, evaluated and saved, on a first run", theirs, first, ".0f")


def classifier(inputs):
    """A run folder of BERT-base, trained for an epoch of MRPC."""
    run = inputs.scratch / "classifier"
    if not run.exists():
        timed([*fine_tuning(inputs, inputs.file("MRPC"), inputs.file("MRPC/dev")), "--out", run])
    return run


def inference(inputs, rounds):
    run, data = classifier(inputs), inputs.file("MRPC", 2000)
    commands = [
        lambda out: [*PEER, "classify", run / "model", data, out / "a.json"],
        lambda out: [*OPTK, "eval", run / "model", "--data", data],
        lambda out: [*OPTK, "predict", run, "--data", data, "--out", out / "a.jsonl"],
    ]
    theirs, *ours = alternate([seconds_of(inputs, command) for command in commands], rounds)
    yield HEADER
    for name, seconds in zip(("eval", "predict"), ours, strict=True):
        yield row(f"`{name}` on 2,000 MRPC rows", theirs, seconds)


def int8_inference(inputs, rounds):
    """Whole commands on 2,000 rows for the time, and on MRPC's dev set for the accuracy."""
    run, data, dev = classifier(inputs), inputs.file("MRPC", 2000), inputs.file("MRPC/dev")
    runtimes = [sys.executable, Path(__file__).with_name("runtimes.py")]
    timed([*runtimes, "export", run / "model", data, inputs.scratch])

    def command(side, rows, folder):
        out = folder / f"{side}.jsonl"
        if side in ("onnxruntime", "openvino"):
            return [*runtimes, "predict", side, run / "model", inputs.scratch, rows, out]
        setting = f"--set=train.precision={side}"
        return [*OPTK, "predict", run, "--data", rows, "--out", out, setting]

    def accuracy(side):
        timed(command(side, dev, inputs.scratch))
        scoring = [*OPTK, "score", inputs.scratch / f"{side}.jsonl", "--task", "classify"]
        return json.loads(timed([*scoring, "--data", dev, "--json"])[1])["metrics"]["accuracy"]

    sides = ["onnxruntime", "openvino", "int8"]
    accuracies = {side: accuracy(side) for side in [*sides, "fp32"]}
    *theirs, ours = alternate(
        [seconds_of(inputs, partial(command, s, data)) for s in sides], rounds
    )
    yield HEADER
    for name, seconds in zip(sides, theirs, strict=False):
        yield row(f"`predict` in int8 on 2,000 MRPC rows, beside {name} in int8", seconds, ours)
    yield "\nDev accuracy: " + ", ".join(f"{k} {value:.2f}" for k, value in accuracies.items())


def one_text(inputs, rounds):
    run, rows = inputs.scratch / "one-text", inputs.file("CoLA", 110)
    timed([*fine_tuning(inputs, inputs.file("CoLA", 32), rows), "--out", run])
    commands = [[*PEER, "pipeline"], [sys.executable, "-c", PREDICT]]
    sides = [lambda c=c: 1000 * float(timed([*c, run / "model", rows])[1]) for c in commands]
    yield HEADER.replace("seconds", "milliseconds")
    yield row("`Model.predict` on one sentence, beside the pipeline", *alternate(sides, rounds))


def generation(inputs, rounds):
    model = inputs.model("gpt1")
    commands = [[*PEER, "generate", model, PROMPT, 128, dtype] for dtype in ("float32", "bfloat16")]
    commands.append([sys.executable, "-c", GENERATE, model, PROMPT])
    sides = [lambda command=command: float(timed(command)[1]) for command in commands]
    *theirs, ours = alternate(sides, rounds)
    yield HEADER
    for name, seconds in zip(("fp32", "bf16"), theirs, strict=True):
        yield row(f"generating 128 tokens after 32, the peer in {name}", seconds, ours, ".2f")


def optimizers(inputs, rounds):
    weights = dict(
        Network(architecture_of(FULL_SIZE[0], inputs)).fill({}).to(DEVICE).named_parameters()
    )
    for weight in weights.values():
        weight.grad = torch.randn_like(weight)
    names = ["adamw", "momentum", "nag", "rmsprop", "bert-adam"]
    steps = [partial(Update(weights, OptimizerSettings(name=name)).step, 1e-6) for name in names]
    fused, *others = alternate([partial(best_seconds, step, 5) for step in steps], rounds)
    yield "| A step on BERT-base | Milliseconds | Times fused AdamW's |\n|---|---|---|"
    for name, seconds in zip(names, [fused, *others], strict=True):
        milliseconds = spread([1000 * duration for duration in seconds], ".1f")
        yield f"| `{name}` | {milliseconds} | {spread(ratios(seconds, fused), '.2f')} |"


def preparation(inputs, rounds):
    model = inputs.model("bert-base")
    yield HEADER
    for title, verb, task, dataset, length in [
        ("the books", "pretrain", "mlm", "paragraphs", 128),
        ("SQuAD", "finetune", "squad", "squad", 384),
        ("CoLA", "finetune", "classify", "CoLA", 128),
    ]:
        data = inputs.file(dataset)
        command = [*OPTK, verb, "--task", task, "--model", model, "--data", data]
        peer = [sys.executable, PEER[-1], "prepare", task, model, data, length]
        sides = [
            lambda cache, peer=peer: [*peer, cache],
            lambda cache, command=command: ["env", f"OPTK_CACHE={cache}", *command, "--dry-run"],
        ]
        yield row(
            f"preparing {title}", *alternate([seconds_of(inputs, side) for side in sides], rounds)
        )


def starting(inputs, rounds):
    def until_training(command):
        with tempfile.TemporaryDirectory(dir=inputs.scratch) as folder:
            out, start = Path(folder, "run"), time.perf_counter()
            run = Training([*OPTK, *command, "--out", out], out)
            while not run.log.exists():  # it is made, empty, just before the first step
                run.wait_for(0)
                time.sleep(0.005)
            seconds = time.perf_counter() - start
            run.process.kill()
            run.process.wait()
        return seconds

    def imports_torch(*arguments):
        code = "import atexit, json, sys, optk_cli.main as cli\n"
        code += "atexit.register(lambda: print(json.dumps('torch' in sys.modules)))\n"
        code += "try: cli.main()\nexcept SystemExit: pass"
        return json.loads(timed([sys.executable, "-c", code, *arguments])[1].splitlines()[-1])

    base = ["--model", inputs.model("bert-base")]
    commands = {
        "`gpt-fast` on the books": ["pretrain", "--data", inputs.data / "books"],
        "BERT-base on the books": ["pretrain", *base, "--data", inputs.data / "books"],
        "BERT-base on MRPC": ["finetune", *base, "--task", "mrpc", "--data", inputs.data / "glue"],
        "BERT-base on SQuAD": [
            "finetune",
            *base,
            "--task",
            "squad",
            "--data",
            inputs.data / "squad",
        ],
    }
    importing = [sys.executable, "-c", "import os, torch; os._exit(0)"]
    yield "| A second run | Seconds to its first step, beyond importing torch |\n|---|---|"
    for title, command in commands.items():
        until_training(command)
        sides = [partial(until_training, command), lambda: timed(importing)[0]]
        beyond = [
            total - import_seconds
            for total, import_seconds in zip(*alternate(sides, rounds), strict=True)
        ]
        yield f"| {title} | {spread(beyond, '.1f')} |"
    yield f"\n`--help` imports torch: {imports_torch('--help')}"
    yield f"A recipe's error imports torch: {imports_torch('pretrain', '--set', 'train.step=1')}"
