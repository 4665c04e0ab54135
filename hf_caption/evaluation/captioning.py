"""Caption many images from their cached features, shared among the processes."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from accelerate import PartialState
from accelerate.utils import gather_object
from torch import Tensor
from tqdm import tqdm

from ..data.features import batch_features, load_features
from ..models.modeling_base import CaptionModel
from ..models.pipeline import describe
from ..models.processing import CaptionProcessor

Source = TypeVar("Source")


def caption_features(
    model: CaptionModel,
    processor: CaptionProcessor,
    sources: Sequence[Source],
    load: Callable[[Any], Tensor] = load_features,
    batch_size: int = 100,
    **arguments: Any,
) -> list[list[dict[str, Any]]]:
    """The described captions of each source, in order, on every process. Other arguments go to `generate`."""
    state = PartialState()
    first, last = (
        len(sources) * rank // state.num_processes for rank in (state.process_index, state.process_index + 1)
    )
    rows = []
    with tqdm(
        total=last - first, desc="Captioning", unit="image", leave=False, delay=5, disable=not state.is_main_process
    ) as bar:
        for start in range(first, last, batch_size):
            batch = sources[start : min(start + batch_size, last)]
            output = model.generate(
                **batch_features([load(one) for one in batch]), return_dict_in_generate=True, **arguments
            )
            rows += describe(output, processor, len(batch))
            bar.update(len(batch))
    return gather_object(rows)
