"""BoFiCap: bound phrase boxes, then fill them all at once (NA) or a box at a time (SA)."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .bounding import Bounding
from .boxes import TYPES, Boxes, Layout, copy_sources, parse_boxes
from .configuration import BOS, EOS, PAD, BoFiCapConfig
from .distinct import distinct_captions
from .errors import InputError
from .layers import Decoder, LayerCache, Memory, without_text
from .modeling_base import CaptionModel, CaptionOutput, GenerateOutput, Rollout
from .options import Options, check_count
from .parallel import choose_words, mean_scores, sample_in_parallel, with_end


@dataclass(frozen=True, kw_only=True)
class BoFiCapOptions(Options):
    """`generate`'s arguments for BoFiCap.

    Args:
        mode: "na" fills all boxes in one pass, and "sa" one box a pass.
        boxes: The boxes to fill, such as `NP:"a red bus" VP:2 NP:3`, or a list with one text an image.
        length: The exact number of words.
        do_sample: Sample the boxes, at `temperature`. Their words are still the most likely ones.
        num_return_sequences: That many different captions an image, from sampled boxes.
        fixed_shapes: Run every bounding step and pad to the word limit, so that no shape or branch depends on
            the images and the host never waits for the device: what `torch.compile` and CUDA graphs need.
    """

    mode: str = "na"
    boxes: str | Sequence[str] | None = None
    length: int | None = None
    fixed_shapes: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("length", self.length)
        if self.mode not in ("na", "sa"):
            raise InputError(f"Unknown mode {self.mode!r}: use 'na' (all boxes at once) or 'sa' (a box at a time).")
        if self.fixed_shapes and (self.mode != "na" or self.boxes is not None or self.num_return_sequences > 1):
            raise InputError("fixed_shapes is for mode 'na', with no boxes and one caption an image.")
        if self.boxes is not None and (self.length or self.do_sample or self.num_return_sequences > 1):
            raise InputError("boxes fix the caption, so they cannot go with length, do_sample or num_return_sequences.")

    def check_against(self, config: BoFiCapConfig) -> None:
        if self.mode not in config.fill_modes:
            raise InputError(f"This model was not trained for mode {self.mode!r}: use {config.fill_modes[0]!r}.")
        limit = self.word_limit(config)
        if self.length is not None and self.length > limit:
            raise InputError(f"length is {self.length}, and at most {limit} words fit.")
        if self.boxes is not None and not isinstance(self.boxes, list | tuple):
            parse_boxes(self.boxes, config, limit)  # type: ignore[arg-type]


class BoFiCapModel(CaptionModel):
    """A captioner that writes whole phrases in parallel.

    Example:

    ```python
    inputs = processor(images=["photo.jpg"], return_tensors="pt")
    ids = model.generate(**inputs, mode="sa", boxes="NP:3 VP:2 NP:2")
    processor.batch_decode(ids, skip_special_tokens=True)
    ```
    """

    config: BoFiCapConfig
    options_class = BoFiCapOptions

    def __init__(self, config: BoFiCapConfig) -> None:
        super().__init__(config)
        width = config.hidden_size
        self.bounding = Bounding(config)
        self.positions = nn.Embedding(config.max_words + 1, width)
        self.box_types = nn.Embedding(len(TYPES), width)
        self.box_before = nn.Embedding(config.max_words, width)
        self.box_after = nn.Embedding(config.max_words, width)
        self.decoder = Decoder(config, config.decoder_layers)
        if "na" not in config.fill_modes:
            self.generation_config.mode = "sa"  # type: ignore[attr-defined]
        self.post_init()

    # One pass over whole captions: training, NA decoding, and SA decoding without a cache.

    def _slots(self, layout: Layout) -> Tensor:
        """All of a position's input but the word: its box's type, and its place in the box and in the caption."""
        places = self.box_before(layout.before) + self.box_after(layout.after)
        return self.box_types(layout.type) + places + self.positions.weight[: layout.box.shape[1]]

    def _na_states(self, cache: list[LayerCache], layout: Layout, shown: Tensor | None) -> Tensor:
        """Every word input is the start token, but for the words in `shown`."""
        inputs = self.words.weight[BOS] if shown is None else self.words(shown.masked_fill(shown == PAD, BOS))
        return self.decoder(inputs + self._slots(layout), layout.real[:, None, None], without_text(cache), layout.real)

    def _sa_states(self, cache: list[LayerCache], boxes: Boxes, layout: Layout, words: Tensor) -> Tensor:
        """Word inputs are copied from the previous box. A position sees its own box and the earlier ones."""
        inputs = self.words(_copy(words, copy_sources(boxes, layout)))
        visible = (layout.box[:, None] <= layout.box[:, :, None]) & layout.real[:, None]
        return self.decoder(inputs + self._slots(layout), visible[:, None], without_text(cache), layout.real)

    # Training.

    def forward(
        self,
        pixel_values: Tensor | None = None,
        image_features: Tensor | None = None,
        image_attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        boxes: str | Sequence[str] | None = None,
        output_logits: bool = True,
    ) -> CaptionOutput:
        """The losses `bounding`, `na`, `sa` and `imitation`; without labels, the NA logits alone.

        Args:
            labels: Word ids, padded with 0 or -100: (images * captions an image, positions). An end token is ignored.
            boxes: Each row's boxes. Needed with labels; without, the model bounds its own.
            output_logits: False leaves out `logits` and `sa_logits`, which a training step does not need.
        """
        config = self.config
        memory = self.encode(pixel_values, image_features, image_attention_mask)
        if boxes is not None:
            rows = len(memory.states if labels is None else labels)
            bounds = Boxes.from_text(boxes, rows, config, config.max_words, memory.states.device)
        elif labels is None:
            bounds = self.bounding.generate(memory, config.max_words)
        else:
            raise InputError("BoFiCap needs each caption's boxes beside its labels, such as boxes=['NP:3 VP:2 NP:2'].")
        layout, cache = Layout.of(bounds), self.decoder.start(memory)
        if labels is None:
            return CaptionOutput(logits=self.words.logits(self._na_states(cache, layout, bounds.pinned)))

        labels = self.check_labels(labels, memory)
        labels = labels.masked_fill(labels == EOS, PAD)
        if not torch.equal((labels != PAD).sum(1), bounds.lengths.sum(1)):
            raise InputError("The lengths of each caption's boxes must add up to its number of words.")
        labels = labels[:, : layout.real.shape[1]]
        hinted = self._chance(config.length_hint_rate, len(labels))
        revealed = self._chance(config.reveal_rate, len(labels), 1) & self._chance(0.35, *bounds.types.shape)
        revealed = revealed.gather(1, layout.box)

        states = {}
        if "na" in config.fill_modes:
            states["na"] = self._na_states(cache, layout, labels * revealed)
        if "sa" in config.fill_modes:
            states["sa"] = self._sa_states(cache, bounds, layout, labels)
        log_probs = {
            mode: self.words.logits(each[layout.real]).float().log_softmax(-1) for mode, each in states.items()
        }
        targets, hidden = labels[layout.real], ~revealed[layout.real]  # a revealed word is no test for NA

        losses = {"bounding": self.bounding(memory, bounds, hinted)}
        for mode, each in log_probs.items():
            per_word = F.nll_loss(each, targets, reduction="none")
            if config.label_smoothing:
                per_word = per_word.lerp(-each.mean(-1), config.label_smoothing)
            losses[mode] = (per_word * hidden if mode == "na" else per_word).sum()
        if config.imitation and len(states) == 2:
            divergence = F.kl_div(log_probs["na"], log_probs["sa"].detach(), reduction="none", log_target=True)
            losses["imitation"] = (divergence.sum(-1) * hidden).sum()
        losses = {name: total / len(targets) for name, total in losses.items()}

        logits = {mode: self.words.logits(each) for mode, each in states.items() if output_logits}
        return CaptionOutput(
            loss=torch.stack(list(losses.values())).sum(),
            logits=logits.get("na", logits.get("sa")),
            losses=losses,
            sa_logits=logits.get("sa"),
        )

    def _chance(self, rate: float, *shape: int) -> Tensor:
        """True at the given rate in training, and never outside it."""
        if not self.training:
            return torch.zeros(shape, dtype=torch.bool, device=self.words.weight.device)
        return torch.rand(shape, device=self.words.weight.device) < rate

    def rollouts(self, memory: Memory, samples: int) -> dict[str, Rollout]:
        """The boxes are the most likely ones, and their words are sampled."""
        with torch.no_grad():
            boxes = self.bounding.generate(memory, self.config.max_words)
        cache, found = self.decoder.start(memory), {}
        if "na" in self.config.fill_modes:
            layout = Layout.of(boxes)
            found["na"] = sample_in_parallel(
                self.words.logits(self._na_states(cache, layout, None)), layout.real, samples
            )
        if "sa" in self.config.fill_modes:
            boxes = Boxes(boxes.types.repeat_interleave(samples, 0), boxes.lengths.repeat_interleave(samples, 0))
            layout = Layout.of(boxes)
            with torch.no_grad():
                words, _ = self._fill_sa(cache, boxes, layout, use_cache=True, sample=True)
            chosen = self.words.log_probs(self._sa_states(cache, boxes, layout, words), words)
            found["sa"] = Rollout(with_end(words), chosen.sum(1))
        return found

    # Decoding.

    def decode(self, memory: Memory, options: BoFiCapOptions) -> GenerateOutput:
        limit = options.word_limit(self.config)
        cache = self.decoder.start(memory)

        def caption(per_image: int, temperature: float | None) -> GenerateOutput:
            if options.boxes is not None:
                boxes = Boxes.from_text(options.boxes, len(memory.states), self.config, limit, memory.states.device)
            else:
                boxes = self.bounding.generate(
                    memory,
                    options.length or limit,
                    exact=options.length is not None,
                    per_image=per_image,
                    temperature=temperature,
                    use_cache=options.use_cache,
                    all_steps=options.fixed_shapes,
                )
            return self._fill(cache, boxes, options)

        if options.num_return_sequences == 1:
            return caption(1, options.temperature if options.do_sample else None)
        return distinct_captions(caption, len(memory.states), options)

    def _fill(self, cache: list[LayerCache], boxes: Boxes, options: BoFiCapOptions) -> GenerateOutput:
        layout = Layout.of(boxes, options.word_limit(self.config) if options.fixed_shapes else None)
        if options.mode == "na":
            words, scores = choose_words(self.words.logits(self._na_states(cache, layout, boxes.pinned)), boxes.pinned)
        else:
            words, scores = self._fill_sa(cache, boxes, layout, options.use_cache)
        texts = None if options.fixed_shapes and not options.return_dict_in_generate else boxes.to_text()
        return GenerateOutput(words * layout.real, mean_scores(scores, layout.real), texts)

    def _fill_sa(
        self, cache: list[LayerCache], boxes: Boxes, layout: Layout, use_cache: bool, sample: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Step t fills box t of every row. Shorter boxes are padded, and their padding is masked in the cache."""
        rows, total = layout.real.shape
        slots, sources, cache = self._slots(layout), copy_sources(boxes, layout), without_text(cache)
        row = torch.arange(rows, device=slots.device)[:, None]
        starts = boxes.lengths.cumsum(1) - boxes.lengths
        words = row.new_zeros(rows, total + 1)  # padding writes to the spare last column
        scores = words.float()
        visible = layout.real[:, :0]
        for step, width in enumerate(boxes.lengths.amax(0).tolist()):
            offset = torch.arange(width, device=slots.device)
            real = offset < boxes.lengths[:, step, None]  # (rows, width)
            position = starts[:, step, None] + offset
            read, write = position * real, position.where(real, total)
            if use_cache:
                visible = torch.cat([visible, real], dim=1)
                inputs = self.words(_copy(words, sources[row, read])) + slots[row, read]
                states = self.decoder(inputs, visible[:, None, None] if rows > 1 else None, cache)
            else:
                states = self._sa_states(cache, boxes, layout, words)[row, read]
            pinned = None if boxes.pinned is None else boxes.pinned[row, read]
            words[row, write], scores[row, write] = choose_words(self.words.logits(states), pinned, sample)
        return words[:, :total], scores[:, :total]


def _copy(words: Tensor, sources: Tensor) -> Tensor:
    return words.gather(1, sources.clamp(min=0)).masked_fill(sources < 0, BOS)
