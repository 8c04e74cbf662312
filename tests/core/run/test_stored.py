"""What earlier releases stored still opens whole."""

import json
import shutil
from pathlib import Path

import pytest

from samples import as_json, logged


def test_a_run_with_version_1_checkpoints_is_scored_and_resumed():
    """It was stopped after step 4 of 8. The losses are those that its own release gave."""
    shutil.copytree(Path(__file__).parents[2] / "stored/version-1", ".", dirs_exist_ok=True)
    halfway = next(line for line in logged("run") if line["kind"] == "eval")
    scores = as_json("eval run --set train.precision=fp32")
    assert scores["metrics"]["loss"] == pytest.approx(halfway["loss"], rel=1e-5)
    assert as_json("resume run")["metrics"]["loss"] == pytest.approx(6.2966913, rel=1e-5)


@pytest.mark.parametrize("version", [2, 3, 4])
def test_a_later_stored_run_is_scored_and_resumed(version):
    """Stopped after step 4 of 8, under Muon. `final.json` is what its own release ended with."""
    shutil.copytree(
        Path(__file__).parents[2] / f"stored/version-{version}", ".", dirs_exist_ok=True
    )
    halfway = next(line for line in logged("run") if line["kind"] == "eval")
    scores = as_json("eval run --set train.precision=fp32")
    assert scores["metrics"]["loss"] == pytest.approx(halfway["loss"], rel=1e-5)
    final = json.loads(Path("final.json").read_text())
    assert as_json("resume run")["metrics"]["loss"] == pytest.approx(final["loss"], rel=2e-4)


def test_a_version_3_run_goes_on_with_the_near_copies_of_dev_rows_that_it_began_with():
    shutil.copytree(Path(__file__).parents[2] / "stored/version-3-rows", ".", dirs_exist_ok=True)
    final, summary = json.loads(Path("final.json").read_text()), as_json("resume run")
    assert summary["examples"] == final["examples"]
    assert summary["metrics"]["loss"] == pytest.approx(final["loss"], rel=2e-4)
    assert as_json("resume run --set train.steps=9")["examples"] == final["examples"]
