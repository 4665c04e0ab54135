"""The plain install, on the real default model. These tests download its backbone, and need torch to be absent."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
from PIL import Image

from hf_caption.cli import main

CAT = Path(__file__).parents[2] / "docs" / "cat.jpg"


def pytest_sessionstart():
    if present := [name for name in ("torch", "transformers") if find_spec(name)]:
        pytest.exit(f"Run these tests in an environment without {' and '.join(present)}.", returncode=1)


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_CAPTION_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _beside_two_pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copyfile(CAT, "cat.jpg")
    Image.effect_mandelbrot((200, 200), (-2, -1.5, 1, 1.5), 50).save("other.png")


@pytest.fixture
def cli(capsys):
    """A function that gives a command's standard output, or with `status=1`, its standard error."""

    def run(*arguments, status=0):
        capsys.readouterr()
        found, (out, err) = main(list(arguments)), capsys.readouterr()
        assert found == status, err
        return err if status else out

    return run
