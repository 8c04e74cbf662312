import os
from pathlib import Path

import pytest
from hypothesis import settings

from samples import prose

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPTK_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def story(tmp_path):
    path = tmp_path / "story.txt"
    path.write_text(prose(120), encoding="utf-8")
    return path


@pytest.fixture(autouse=True)
def no_plots(request, monkeypatch):
    """Drawing takes longer than a toy model's training, so only tests marked `plots` draw."""
    if not request.node.get_closest_marker("plots"):
        monkeypatch.setattr("optk.compare.results.write_figures", lambda folder, charts: None)
        monkeypatch.setattr("optk.report.page.svg", lambda charts: "")


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("OPTK_TEST_DATA")
    if not folder:
        pytest.skip("OPTK_TEST_DATA names no folder")
    return Path(folder)
