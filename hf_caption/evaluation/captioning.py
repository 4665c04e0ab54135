"""Caption many images from their cached features, shared among the processes."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from accelerate import PartialState
from accelerate.utils import gather_object, parse_flag_from_env
from torch import Tensor
from tqdm import tqdm

from ..data.features import batch_features, load_features
from ..devices import choose_device
from ..inference.sessions import limit_torch_threads
from ..models.base.modeling_base import CaptionModel
from ..models.integration.pipeline import describe
from ..models.integration.processing import CaptionProcessor
from ..prefetching import loading_threads, prefetched

Source = TypeVar("Source")


def join_processes(device: str | None) -> PartialState:
    """On CPUs, Accelerate leaves each launched process on its own unless it is told that they are CPUs."""
    limit_torch_threads()
    is_launched = int(os.environ.get("WORLD_SIZE", 1)) > 1
    on_cpu = parse_flag_from_env("ACCELERATE_USE_CPU") or (is_launched and choose_device(device).type == "cpu")
    return PartialState(cpu=on_cpu)


def own_batches(sources: Sequence[Source], batch_size: int) -> Iterator[Sequence[Source]]:
    """This process's share, which follows that of the process before it."""
    state = PartialState()
    first, last = (
        len(sources) * rank // state.num_processes for rank in (state.process_index, state.process_index + 1)
    )
    with tqdm(
        total=last - first, desc="Captioning", unit="image", leave=False, delay=5, disable=not state.is_main_process
    ) as bar:
        for start in range(first, last, batch_size):
            yield (batch := sources[start : min(start + batch_size, last)])
            bar.update(len(batch))


def caption_features(
    model: CaptionModel,
    processor: CaptionProcessor,
    sources: Sequence[Source],
    load: Callable[[Any], Tensor] = load_features,
    batch_size: int = 100,
    **arguments: Any,
) -> list[list[dict[str, Any]]]:
    """The described captions of each source, in order, on every process. Other arguments go to `generate`."""

    def load_batch(batch: Sequence[Source]) -> dict[str, Any]:
        return batch_features([load(one) for one in batch])

    rows = []
    for features in prefetched(load_batch, own_batches(sources, batch_size), loading_threads(model.device)):
        output = model.generate(**features, return_dict_in_generate=True, **arguments)
        rows += describe(output, processor, len(features["image_features"]))
    return gather_object(rows)
