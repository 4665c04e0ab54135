"""Fixtures. Nothing here needs the network or real data, unless a test asks with `real_data` or `needs`."""

import os
from pathlib import Path

import pytest
import torch
from helpers import FAMILIES, make_babbler, make_backbone, make_processor, make_recipe, make_shapes, unavailable


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_CAPTION_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("HF_MODULES_CACHE", str(tmp_path_factory.mktemp("modules")))
        patch.setenv("OMP_NUM_THREADS", "1")  # tiny models gain nothing from threads
        torch.set_num_threads(1)
        yield


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("HF_CAPTION_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        unavailable("set HF_CAPTION_TEST_DATA to the folder of real data")
    return Path(folder)


@pytest.fixture(params=FAMILIES)
def model(request):
    return make_babbler(request.param)


@pytest.fixture
def boficap():
    return make_babbler("boficap")


@pytest.fixture(scope="session")
def processor():
    return make_processor()


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory, processor):
    """A saved tiny BoFiCap that babbles."""
    folder = tmp_path_factory.mktemp("model")
    make_babbler("boficap").save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def backbone(tmp_path_factory):
    return make_backbone(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    return make_shapes(tmp_path_factory.mktemp("data") / "shapes")


@pytest.fixture(scope="session")
def recipe(tmp_path_factory, backbone):
    """A function that writes a tiny recipe and returns its path."""
    return lambda *args, **kwargs: make_recipe(tmp_path_factory.mktemp("recipe"), backbone, *args, **kwargs)
