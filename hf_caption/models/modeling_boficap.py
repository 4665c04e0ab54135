"""BoFiCap: bound phrase boxes, then fill them all at once (NA) or a box at a time (SA)."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .bounding import Bounding
from .boxes import Boxes, Layout, copy_sources, parse_boxes, parse_rows
from .captions import Captions
from .configuration import BoFiCapConfig
from .distinct import distinct_captions
from .errors import InputError
from .layers import Decoder, LayerCache, without_text
from .memory import Candidates, Memory, per_row
from .modeling_base import CaptionModel
from .options import Options, check_count
from .outputs import CaptionOutput, Decoded, Rollout
from .parallel import choose_distinct_words, choose_words, mean_scores, sample_in_parallel, with_end
from .spelling import word_counts
from .tokens import BOS, BOX_TYPES, EOS, PAD
from .words import NEVER

_REVEALED_BOXES = 0.35  # the share of a caption's boxes that are shown, when some are
_SA_ROWS = 0.4  # with sa_inputs="reveal", the share of training captions that show their first boxes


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

    @property
    def is_steered(self) -> bool:
        return self.boxes is not None or self.length is not None

    @property
    def keeps_padding(self) -> bool:
        return self.fixed_shapes

    def check_against(self, config: BoFiCapConfig) -> None:  # type: ignore[override]
        super().check_against(config)
        if self.mode not in config.fill_modes:
            raise InputError(f"This model was not trained for mode {self.mode!r}: use {config.fill_modes[0]!r}.")
        limit = self.word_limit(config)
        if self.length is not None and self.length > limit:
            raise InputError(f"length is {self.length}, and at most {limit} words fit.")
        if self.boxes is not None and not isinstance(self.boxes, list | tuple):
            parse_boxes(self.boxes, config, limit)  # type: ignore[arg-type]


@dataclass
class _Images:
    """What filling reads of the images."""

    cache: list[LayerCache]
    candidates: Candidates | None


class BoFiCapModel(CaptionModel):
    """A captioner that writes whole phrases in parallel.

    Example:

    ```python
    inputs = processor(images=["photo.jpg"], return_tensors="pt")
    ids = model.generate(**inputs, mode="sa", boxes="NP:3 VP:2 NP:2")
    processor.batch_decode(ids, skip_special_tokens=True)

    batch = processor(images=["photo.jpg"], text=["a dog runs on the grass"], return_tensors="pt")
    model(**batch, labels=batch["input_ids"]).loss
    ```
    """

    config: BoFiCapConfig
    options_class = BoFiCapOptions

    def __init__(self, config: BoFiCapConfig) -> None:
        super().__init__(config)
        width = config.hidden_size
        self.bounding = Bounding(config)
        self.positions = nn.Embedding(config.max_words + 1, width)
        self.box_types = nn.Embedding(len(BOX_TYPES), width)
        self.box_before = nn.Embedding(config.max_words, width)
        self.box_after = nn.Embedding(config.max_words, width)
        self.decoder = Decoder(config, config.decoder_layers)
        if "na" not in config.fill_modes:
            self.generation_config.mode = "sa"  # type: ignore[attr-defined]
        self.post_init()

    # One pass over whole captions: training, NA decoding, and SA decoding without a cache.

    def _start(self, memory: Memory) -> _Images:
        return _Images(self.decoder.start(memory), memory.candidates)

    def _slots(self, layout: Layout) -> Tensor:
        """All of a position's input but the word: its box's type, and its place in the box and in the caption."""
        places = self.box_before(layout.before) + self.box_after(layout.after)
        return self.box_types(layout.type) + places + self.positions.weight[: layout.box.shape[1]]

    def _na_states(self, images: _Images, layout: Layout, shown: Tensor | None) -> Tensor:
        """Every word input is the start token, but for the words in `shown`."""
        if shown is None:
            inputs = self.words.weight[BOS]
        else:
            inputs = self.words(shown.masked_fill(shown == PAD, BOS), images.candidates)
        visible = layout.mask[:, None, None]
        return self.decoder(inputs + self._slots(layout), visible, without_text(images.cache), layout.mask)

    def _sa_states(self, images: _Images, boxes: Boxes, layout: Layout, words: Tensor) -> Tensor:
        """Word inputs are copied from the previous box. A position sees its own box and the earlier ones."""
        inputs = self.words(_copy(words, copy_sources(boxes, layout)))
        visible = (layout.box[:, None] <= layout.box[:, :, None]) & layout.mask[:, None]
        return self.decoder(inputs + self._slots(layout), visible[:, None], without_text(images.cache), layout.mask)

    # Training.

    def forward(
        self,
        pixel_values: Tensor | None = None,
        image_features: Tensor | None = None,
        image_attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        boxes: str | Sequence[str] | None = None,
        output_logits: bool = True,
        *,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        box_starts: Tensor | None = None,
        return_dict: bool | None = None,
    ) -> CaptionOutput | tuple:
        """The losses `bounding`, `na`, `sa` and `imitation`; without labels, the NA logits alone.

        Args:
            labels: Word ids, padded with 0 or -100: (images * captions an image, positions). An end token is ignored.
            input_ids, attention_mask, box_starts: The captions and their boxes, as the processor returns them.
            boxes: Each row's boxes as text, in place of `box_starts`. With neither, the model bounds its own.
            output_logits: False leaves out `logits` and `sa_logits`, which a training step does not need.
        """
        memory = self.encode(pixel_values, image_features, image_attention_mask)
        captions = self.read_captions(memory, labels, input_ids, attention_mask)
        given = None
        if boxes is not None:
            rows = len(memory.states if captions is None else captions.tokens)
            parsed = parse_rows(boxes, rows, self.config, self.config.max_words)
            given = Boxes.from_parsed(parsed, memory.states.device)

        if captions is not None and (labels is not None or box_starts is not None):
            captions = self._with_boxes(captions, given, box_starts).with_names(memory, self.config)
            assert captions.box_starts is not None
            given = Boxes.from_starts(captions.box_starts, captions.tokens != PAD, self.config.max_boxes)
            if labels is not None:
                return self.as_asked(self._losses(memory, captions, given, output_logits), return_dict)
        given = given or self.bounding.generate(memory, self.config.max_words)
        states = self._na_states(self._start(memory), Layout.of(given), given.pinned)
        return self.as_asked(CaptionOutput(logits=self.words.logits(states, memory.candidates)), return_dict)

    def _with_boxes(self, captions: Captions, boxes: Boxes | None, starts: Tensor | None) -> Captions:
        """The captions less their end tokens, and with their boxes."""
        is_word = (captions.tokens != PAD) & (captions.tokens != EOS)
        if not is_word[:, 0].all():
            raise InputError("A caption has no words: leave out its row.")
        if is_word[:, self.config.max_words :].any():
            raise InputError(f"labels hold at most {self.config.max_words} words and the end token: cut them.")
        width = is_word.shape[1]
        if boxes is not None:
            if not torch.equal(is_word.sum(1), boxes.lengths.sum(1)):
                raise InputError("The lengths of each caption's boxes must add up to its number of words.")
            starts = boxes.starts(width)
        if starts is None:
            raise InputError(
                "BoFiCap needs each caption's boxes beside its labels: pass the processor's box_starts, "
                "or text such as boxes=['NP:3 VP:2 NP:2']."
            )
        starts = F.pad(starts, (0, width - starts.shape[1]))  # a negative width cuts
        return Captions(captions.tokens * is_word, captions.targets * is_word, starts)

    def _losses(self, memory: Memory, captions: Captions, boxes: Boxes, output_logits: bool) -> CaptionOutput:
        config, layout, images = self.config, Layout.of(boxes), self._start(memory)
        tokens, targets = (each[:, : layout.mask.shape[1]] for each in captions[:2])
        hinted = self._random_mask(config.length_hint_rate, len(tokens))
        revealed = self._revealed(boxes).gather(1, layout.box)

        states = {}
        if "na" in config.fill_modes or config.sa_inputs == "reveal":
            states["na"] = self._na_states(images, layout, tokens * revealed)
        if "sa" in config.fill_modes and config.sa_inputs == "copy":
            states["sa"] = self._sa_states(images, boxes, layout, tokens)
        scored = targets != PAD
        words = scored.sum().clamp(min=1)
        if "sa" not in states:
            scored = scored & ~revealed  # no loss needs these logits
        hidden = ~revealed[scored]  # a revealed word is no test for NA

        losses, log_probs = {"bounding": self.bounding(memory, boxes, hinted).sum()}, {}
        for mode, each in states.items():
            log_probs[mode] = self.words.logits(each, memory.candidates, scored).float().log_softmax(-1)
            per_word = self.words.losses(log_probs[mode], targets[scored], config.label_smoothing)
            losses[mode] = (per_word * hidden if mode == "na" else per_word).sum()
        if config.imitation and len(states) == 2:
            divergence = F.kl_div(log_probs["na"], log_probs["sa"].detach(), reduction="none", log_target=True)
            losses["imitation"] = (divergence.sum(-1) * hidden).sum()
        losses = {name: total / words for name, total in losses.items()}

        logits = {mode: self.words.logits(each, memory.candidates) for mode, each in states.items() if output_logits}
        return CaptionOutput(
            loss=torch.stack(list(losses.values())).sum(),
            logits=logits.get("na", logits.get("sa")),
            losses=losses,
            sa_logits=logits.get("sa"),
        )

    def _revealed(self, boxes: Boxes) -> Tensor:
        """(rows, boxes): those whose words are inputs. Random ones teach pinning, and the first ones teach SA."""
        rows, count = boxes.types.shape
        revealed = self._random_mask(self.config.reveal_rate, rows, 1) & self._random_mask(_REVEALED_BOXES, rows, count)
        if "sa" in self.config.fill_modes and self.config.sa_inputs == "reveal":
            revealed |= self._random_mask(_SA_ROWS, rows, 1) & _first_boxes(boxes)
        return revealed

    def _random_mask(self, rate: float, *shape: int) -> Tensor:
        """True at the given rate in training, and never outside it."""
        if not self.training:
            return torch.zeros(shape, dtype=torch.bool, device=self.words.weight.device)
        return torch.rand(shape, device=self.words.weight.device) < rate

    def sample_tokens(self, memory: Memory, samples: int) -> dict[str, Rollout]:
        """The boxes are the most likely ones, and their words are sampled."""
        with self.without_gradients():
            boxes = self.bounding.generate(memory, self.config.max_words)
        images, layout, found = self._start(memory), Layout.of(boxes), {}
        if "na" in self.config.fill_modes or self.config.sa_inputs == "reveal":
            logits = self.words.logits(self._na_states(images, layout, None), memory.candidates)
            found["na"] = sample_in_parallel(logits, layout.mask, samples)
        if "sa" in self.config.fill_modes and self.config.sa_inputs == "reveal":
            # One step of SA decoding, from a random box on. NA's words stand in for those of the earlier steps.
            shown = self._choose(logits.detach(), layout, None)[0] * _first_boxes(boxes).gather(1, layout.box)
            logits = self.words.logits(self._na_states(images, layout, shown), memory.candidates)
            found["sa"] = sample_in_parallel(logits, layout.mask, samples, shown * layout.mask)
            found["boxes"] = self._sample_boxes(memory, images, samples)
        elif "sa" in self.config.fill_modes:
            boxes = Boxes(boxes.types.repeat_interleave(samples, 0), boxes.lengths.repeat_interleave(samples, 0))
            layout = Layout.of(boxes)
            with self.without_gradients():
                words, _ = self._fill_by_copying(images, boxes, layout, use_cache=True, sample=True)
            chosen = self.words.log_probs(self._sa_states(images, boxes, layout, words), words, None)
            found["sa"] = Rollout(with_end(words), chosen.sum(1))
        return found

    def _sample_boxes(self, memory: Memory, images: _Images, samples: int) -> Rollout:
        """The boxes are sampled and their words are the most likely, so bounding learns which boxes fill well."""
        with self.without_gradients():
            boxes = self.bounding.generate(memory, self.config.max_words, per_image=samples, temperature=1.0)
            layout = Layout.of(boxes)
            tokens, _ = self._fill_at_once(images, layout, None, fit=False)
        unhinted = torch.zeros_like(layout.mask[:, 0])
        return Rollout(with_end(tokens * layout.mask), -self.bounding(memory, boxes, unhinted))

    # Decoding.

    def decode(self, memory: Memory, options: BoFiCapOptions) -> Decoded:
        limit, images = options.word_limit(self.config), self._start(memory)
        if options.boxes is not None:
            parsed = parse_rows(options.boxes, len(memory.states), self.config, limit)
            unknown = [[word for box in row for word in box.unknown_words] for row in parsed]
            boxes = Boxes.from_parsed(parsed, memory.states.device)
            return self._fill(images, boxes, options, fit=True)._replace(unknown_words=unknown)

        def caption(per_image: int, temperature: float | None) -> Decoded:
            boxes = self.bounding.generate(
                memory,
                options.length or limit,
                exact=options.length is not None,
                per_image=per_image,
                temperature=temperature,
                use_cache=options.use_cache,
                all_steps=options.fixed_shapes,
            )
            return self._fill(images, boxes, options, fit=options.is_steered)

        if options.num_return_sequences == 1:
            return caption(1, options.temperature if options.do_sample else None)
        return distinct_captions(caption, len(memory.states), options)

    def _fill(self, images: _Images, boxes: Boxes, options: BoFiCapOptions, fit: bool) -> Decoded:
        """A name of several words makes its box longer, or with `fit`, takes the place of other words in it."""
        limit = options.word_limit(self.config)
        layout = Layout.of(boxes, limit if options.fixed_shapes else None)
        if options.mode == "na":
            tokens, scores = self._fill_at_once(images, layout, boxes.pinned, fit)
        elif self.config.sa_inputs == "reveal":
            tokens, scores = self._fill_by_revealing(images, boxes, layout, fit)
        else:
            tokens, scores = self._fill_by_copying(images, boxes, layout, options.use_cache)
        tokens, score, lengths = tokens * layout.mask, mean_scores(scores, layout.mask), boxes.lengths
        if images.candidates is None:
            return Decoded(tokens, score, boxes.types, lengths)

        words = self.spell(tokens, images.candidates, tokens.shape[1] if fit else limit, fit)
        if boxes.pinned is not None:
            words = words.where(boxes.pinned == PAD, boxes.pinned)
        if not fit:
            counts = word_counts(tokens, images.candidates, self.config.vocab_size)
            counts = counts.cumsum(1).clamp(max=limit) - (counts.cumsum(1) - counts).clamp(max=limit)
            in_box = layout.box[:, None] == torch.arange(lengths.shape[1], device=lengths.device)[:, None]
            lengths = (counts[:, None] * in_box).sum(2)
        return Decoded(words, score, boxes.types, lengths)

    def _fill_at_once(self, images: _Images, layout: Layout, shown: Tensor | None, fit: bool) -> tuple[Tensor, Tensor]:
        logits = self.words.logits(self._na_states(images, layout, shown), images.candidates)
        if fit and images.candidates is not None:
            room = torch.where(layout.after == 0, layout.before.clamp(min=1), 1)  # a box keeps its first word
            too_long = per_row(images.candidates.lengths, len(room))[:, None] > room[..., None]
            logits = logits.masked_fill(F.pad(too_long.long(), (self.config.vocab_size, 0)) > 0, NEVER)
        return self._choose(logits, layout, shown)

    def _choose(self, logits: Tensor, layout: Layout, pinned: Tensor | None) -> tuple[Tensor, Tensor]:
        if self.config.names is None:
            return choose_words(logits, pinned)
        return choose_distinct_words(logits, layout.mask, pinned, self.encoder.may_repeat)

    def _fill_by_revealing(self, images: _Images, boxes: Boxes, layout: Layout, fit: bool) -> tuple[Tensor, Tensor]:
        """Step t keeps the words of box t, which all later steps read."""
        tokens = torch.zeros_like(layout.box) if boxes.pinned is None else boxes.pinned
        scores = torch.zeros_like(tokens, dtype=torch.float32)
        for step in range(boxes.lengths.shape[1]):
            chosen, chosen_scores = self._fill_at_once(images, layout, tokens, fit)
            in_box = (layout.box == step) & layout.mask
            tokens = torch.where(in_box, chosen, tokens)
            scores = torch.where(in_box, chosen_scores, scores)
        return tokens, scores

    def _fill_by_copying(
        self, images: _Images, boxes: Boxes, layout: Layout, use_cache: bool, sample: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Step t fills box t of every row. Shorter boxes are padded, and their padding is masked in the cache."""
        rows, total = layout.mask.shape
        slots, sources, cache = self._slots(layout), copy_sources(boxes, layout), without_text(images.cache)
        row = torch.arange(rows, device=slots.device)[:, None]
        starts = boxes.lengths.cumsum(1) - boxes.lengths
        words = row.new_zeros(rows, total + 1)  # padding writes to the spare last column
        scores = words.float()
        visible = layout.mask[:, :0]
        for step, width in enumerate(boxes.lengths.amax(0).tolist()):
            offset = torch.arange(width, device=slots.device)
            in_box = offset < boxes.lengths[:, step, None]  # (rows, width)
            position = starts[:, step, None] + offset
            source, destination = position * in_box, position.where(in_box, total)
            if use_cache:
                visible = torch.cat([visible, in_box], dim=1)
                inputs = self.words(_copy(words, sources[row, source])) + slots[row, source]
                states = self.decoder(inputs, visible[:, None, None] if rows > 1 else None, cache)
            else:
                states = self._sa_states(images, boxes, layout, words)[row, source]
            pinned = None if boxes.pinned is None else boxes.pinned[row, source]
            words[row, destination], scores[row, destination] = choose_words(self.words.logits(states), pinned, sample)
        return words[:, :total], scores[:, :total]


def _copy(words: Tensor, sources: Tensor) -> Tensor:
    return words.gather(1, sources.clamp(min=0)).masked_fill(sources < 0, BOS)


def _first_boxes(boxes: Boxes) -> Tensor:
    """(rows, boxes): true for a random number of each row's first boxes: one or more, but never all."""
    count = (boxes.lengths > 0).sum(1, keepdim=True)
    shown = (1 + torch.rand(count.shape, device=count.device) * (count - 1)).long().minimum(count - 1)
    return torch.arange(boxes.lengths.shape[1], device=count.device) < shown
