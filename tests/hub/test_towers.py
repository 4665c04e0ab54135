"""Downloading one tower of a backbone, from a stand-in for the Hub."""

import threading

import numpy as np
import pytest
from huggingface_hub import constants, hf_hub_download
from safetensors.numpy import save
from stand_in_hub import Handler, Hub

from hf_caption.hub import towers
from hf_caption.hub.towers import IMAGE_TOWER, read_tower, tower_digest, tower_name

# safetensors sorts by type and then by name, so the image tower lies in two pieces.
TOWER = {"first": np.arange(3000, dtype=np.float32), "second": np.ones(5, np.float32), "third": np.ones(9, np.float16)}
OTHERS = {"text_model.first": np.zeros(50_000, np.float32), "text_model.second": np.zeros(50_000, np.float16)}
WHOLE = save({f"vision_model.{name}": value for name, value in TOWER.items()} | OTHERS)


class Ranges(Handler):
    """Sends at most `each` bytes a request, and `left` in all."""

    def do_GET(self):
        hub = self.server
        if "Range" not in self.headers or hub.ignores_ranges:
            return super().do_GET()
        first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        content = WHOLE[first : last + 1][: min(hub.each, hub.left)]
        hub.left -= len(content)
        self.send_response(206)
        self.send_header("Content-Length", str(last + 1 - first))
        self.end_headers()
        self.wfile.write(content)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with Hub() as hub:
        hub.RequestHandlerClass, hub.each, hub.left, hub.ignores_ranges = Ranges, 5000, 20_000, False
        hub.repos["me/siglip"] = {"config.json": b"{}", "model.safetensors": WHOLE}
        hub.source = "me/siglip", hub.commit("me/siglip"), IMAGE_TOWER
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub.url + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("HF_CAPTION_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(towers, "known_digests", lambda: {tower_name(*hub.source): tower_digest(TOWER)})
        threading.Thread(target=hub.serve_forever, args=[0.01], daemon=True).start()
        yield hub
        hub.shutdown()


def test_a_download_outlives_broken_connections_and_goes_on_where_it_stopped(hub, monkeypatch):
    hub.left = 8000
    with pytest.raises(OSError, match=r"^Cannot load the image tower of me/siglip.*connection[^\n]*$"):
        read_tower(*hub.source)
    hub.left = 6000  # too little to begin again
    np.testing.assert_equal(read_tower(*hub.source), TOWER)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    np.testing.assert_equal(read_tower(*hub.source), TOWER)


def test_a_whole_copy_in_the_hubs_cache_is_used(hub):
    hub.ignores_ranges = True
    with pytest.raises(OSError, match="hf download"):
        read_tower(*hub.source)
    hf_hub_download("me/siglip", "model.safetensors")
    np.testing.assert_equal(read_tower(*hub.source), TOWER)


def test_a_damaged_download_is_refused_and_fetched_again(hub, tmp_path):
    read_tower(*hub.source)
    (path,) = tmp_path.glob("cache/towers/*.safetensors")
    path.write_bytes(path.read_bytes()[:-1] + b"x")
    with pytest.raises(OSError, match="damaged on its way"):
        read_tower(*hub.source)
    hub.left = 20_000
    np.testing.assert_equal(read_tower(*hub.source, keep=False), TOWER)
    assert not path.exists()
