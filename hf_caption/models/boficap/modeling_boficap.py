"""BoFiCap: bound phrase boxes, then fill them all at once (NA) or a box at a time (SA)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from ...core.boficap_options import BoFiCapOptions
from ...core.box_syntax import parse_rows, pinned_words
from ...core.distinct import distinct_captions, edited_text
from ...core.errors import InputError
from ...core.tokens import BOS, BOX_TYPES, EOS, PAD
from ..base.captions import Captions
from ..base.modeling_base import CaptionModel
from ..generation.parallel import (
    choose_distinct_words,
    choose_words,
    mean_scores,
    mend_words,
    sample_in_parallel,
    with_end,
)
from ..open_vocab.spelling import per_word, word_counts
from ..open_vocab.truth import scored_tokens
from ..parts.configuration import BoFiCapConfig
from ..parts.layers import Decoder, LayerCache, causal_mask, without_text
from ..parts.memory import Candidates, Memory
from ..parts.outputs import CaptionOutput, Decoded, Rollout
from .bounding import Bounding
from .boxes import Boxes, Layout, copy_sources
from .writing import Writer, Written, without_long_names

_REVEALED_BOXES = 0.35  # the share of a caption's boxes that are shown, when some are
_SA_ROWS = 0.4  # with sa_inputs="reveal", the share of training captions that show their first boxes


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

    def start(self, memory: Memory) -> _Images:
        return _Images(self.decoder.start(memory), memory.candidates)

    def slots(self, kind: Tensor, before: Tensor, after: Tensor) -> Tensor:
        """A word's box's type, and its place in the box."""
        return self.box_types(kind) + (self.box_before(before) + self.box_after(after))

    def _slots(self, layout: Layout) -> Tensor:
        """All of a position's input but the word."""
        return self.slots(layout.type, layout.before, layout.after) + self.positions.weight[: layout.box.shape[1]]

    def _na_states(self, images: _Images, layout: Layout, shown: Tensor | None) -> Tensor:
        """Every word input is the start token, but for the words in `shown`."""
        if shown is None:
            inputs = self.words.weight[BOS]
        else:
            inputs = self.words(shown.masked_fill(shown == PAD, BOS), images.candidates)
        visible = layout.mask[:, None, None]
        return self.decoder(inputs + self._slots(layout), visible, without_text(images.cache), layout.mask)

    def _sa_states(self, images: _Images, boxes: Boxes, layout: Layout, words: Tensor) -> Tensor:
        """Word inputs are copied from the previous box. A position sees its own box and the earlier ones.

        With `sa_inputs="words"`, its input is the word before it, and it sees only the positions before it.
        """
        if self.config.reads_words:
            inputs = self.words(F.pad(words[:, :-1], (1, 0), value=BOS), images.candidates) + self._slots(layout)
            return self.decoder(
                inputs, causal_mask(words.shape[1], words.device), without_text(images.cache), layout.mask
            )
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
        states = self._na_states(self.start(memory), Layout.of(given), given.pinned)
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
        config, layout, images = self.config, Layout.of(boxes), self.start(memory)
        tokens, targets = (each[:, : layout.mask.shape[1]] for each in captions[:2])
        hinted = self._random_mask(config.length_hint_rate, len(tokens))
        revealed = self._revealed(boxes).gather(1, layout.box)

        states = {}
        if "na" in config.fill_modes or config.sa_inputs == "reveal":
            states["na"] = self._na_states(images, layout, tokens * revealed)
        if "sa" in config.fill_modes and config.sa_inputs != "reveal":
            states["sa"] = self._sa_states(images, boxes, layout, tokens)
        scored = targets != PAD
        words = scored.sum().clamp(min=1)
        if "sa" not in states:
            scored = scored & ~revealed  # no loss needs these logits
        hidden = ~revealed[scored]  # a revealed word is no test for NA

        losses, log_probs = {"bounding": self.bounding(memory, boxes, hinted).sum()}, {}
        if config.reads_words:
            embedded = self.words(tokens, memory.candidates)
            losses["sa_bounding"] = self.bounding.losses_after_words(states["sa"], embedded, layout, hinted).sum()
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
        images, layout, found = self.start(memory), Layout.of(boxes), {}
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
                if self.config.reads_words:
                    words = (
                        Writer(self, images.candidates, self.config.max_words, sample=True)
                        .fill(boxes, images.cache)
                        .tokens
                    )
                else:
                    words, _ = self._fill_by_copying(images, boxes, layout, use_cache=True, sample=True)
            chosen = self.words.log_probs(self._sa_states(images, boxes, layout, words), words, images.candidates)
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
        limit, images = options.word_limit(self.config), self.start(memory)
        if options.boxes is not None:
            parsed = parse_rows(options.boxes, len(memory.states), self.config, limit)
            boxes = Boxes.from_parsed(parsed, memory.states.device)
            return self.fill(images, boxes, options, fit=True)._replace(pins=list(map(pinned_words, parsed)))

        def caption(per_image: int, temperature: float | None) -> Decoded:
            if options.mode == "sa" and self.config.reads_words:
                fit = options.length is not None
                writer = Writer(self, images.candidates, options.length or limit, fit, fit, temperature)
                written = writer.write(memory, images.cache, per_image, all_steps=options.fixed_shapes)
                boxes = written.boxes(self.config.max_boxes, padded=options.fixed_shapes)
                return self.spelled(images, boxes, written, options, fit)
            boxes = self.bounding.generate(
                memory,
                options.length or limit,
                exact=options.length is not None,
                per_image=per_image,
                temperature=temperature,
                use_cache=options.use_cache,
                all_steps=options.fixed_shapes,
            )
            return self.fill(images, boxes, options, fit=options.is_steered)

        if options.num_return_sequences == 1:
            return caption(1, options.temperature if options.do_sample else None)

        def draw(per_image: int, temperature: float | None) -> list[tuple[object, dict[str, Tensor]]]:
            drawn = caption(per_image, temperature)
            texts: list[Any] = [tuple(token for token in row if token != PAD) for row in drawn.sequences.tolist()]
            if self.config.truth_head:
                editor, drafts = self.editor, self.judged(drawn, memory, options).rows()
                texts = [edited_text(draft, editor, options, temperature is None) for draft in drafts]
            return [(text, drawn.row(index)) for index, text in enumerate(texts)]

        return Decoded.joined(distinct_captions(draw, len(memory.states), options))

    def fill(self, images: _Images, boxes: Boxes, options: BoFiCapOptions, fit: bool) -> Decoded:
        """The words of boxes that are all known."""
        limit = options.word_limit(self.config)
        if options.mode == "sa" and self.config.reads_words:
            written = Writer(self, images.candidates, limit, fit=fit).fill(boxes, images.cache)
            return self.spelled(images, boxes, written, options, fit)
        layout = Layout.of(boxes, limit if options.fixed_shapes else None)
        if options.mode == "na":
            tokens, scores = self._fill_at_once(images, layout, boxes.pinned, fit)
        elif self.config.sa_inputs == "reveal":
            tokens, scores = self._fill_by_revealing(images, boxes, layout, fit)
        else:
            tokens, scores = self._fill_by_copying(images, boxes, layout, options.use_cache)
        token_scores = scores[..., None]
        if self.config.truth_head:
            tokens, token_scores = self._second_pass(images, boxes, layout, tokens, fit)
        written = Written(tokens * layout.mask, layout.type * (layout.before == 0) * layout.mask, scores, token_scores)
        return self.spelled(images, boxes, written, options, fit)

    def _second_pass(
        self, images: _Images, boxes: Boxes, layout: Layout, tokens: Tensor, fit: bool
    ) -> tuple[Tensor, Tensor]:
        """Score each token for the truth head as if it were not known, though it be pinned.

        A model that reads words scores it after those before it, and mends one that does not go with them.
        """
        assert images.candidates is not None
        if not self.config.reads_words:
            logits = self._logits(images, layout, self._na_states(images, layout, None), fit)
        else:
            logits = self._logits(images, layout, self._sa_states(images, boxes, layout, tokens), fit)
            is_free = layout.mask if boxes.pinned is None else boxes.pinned == PAD
            tokens = mend_words(tokens * layout.mask, logits, is_free, self.encoder.may_repeat)
        return scored_tokens(tokens, logits, images.candidates.banned)

    def spelled(self, images: _Images, boxes: Boxes, written: Written, options: BoFiCapOptions, fit: bool) -> Decoded:
        """A name of several words makes its box longer, or with `fit`, takes the place of other words in it."""
        tokens, lengths, limit = written.tokens, boxes.lengths, options.word_limit(self.config)
        layout = Layout.of(boxes, tokens.shape[1])
        score = mean_scores(written.log_probs, layout.mask)
        if images.candidates is None:
            return Decoded(tokens, score, boxes.types, lengths)

        words, word_scores = self.spell(tokens, images.candidates, tokens.shape[1] if fit else limit, fit), None
        if self.config.truth_head:
            word_scores = per_word(
                written.token_scores, tokens, images.candidates, self.config.vocab_size, words.shape[1], fit
            )
        if boxes.pinned is not None:
            words = words.where(boxes.pinned == PAD, boxes.pinned)
        if not fit:
            counts = word_counts(tokens, images.candidates, self.config.vocab_size)
            counts = counts.cumsum(1).clamp(max=limit) - (counts.cumsum(1) - counts).clamp(max=limit)
            in_box = layout.box[:, None] == torch.arange(lengths.shape[1], device=lengths.device)[:, None]
            lengths = (counts[:, None] * in_box).sum(2)
        return Decoded(words, score, boxes.types, lengths, word_scores=word_scores)

    def _fill_at_once(self, images: _Images, layout: Layout, shown: Tensor | None, fit: bool) -> tuple[Tensor, Tensor]:
        return self._choose(self._logits(images, layout, self._na_states(images, layout, shown), fit), layout, shown)

    def _logits(self, images: _Images, layout: Layout, states: Tensor, fit: bool) -> Tensor:
        logits = self.words.logits(states, images.candidates)
        if fit and images.candidates is not None:
            return without_long_names(logits, images.candidates, layout.before, layout.after)
        return logits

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
