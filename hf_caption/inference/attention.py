"""A picture of where a model looked, word by word."""

from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..core.errors import InputError
from ..core.pictures.images import open_image
from ..models.base.modeling_base import CaptionModel
from ..models.integration.processing import CaptionProcessor

_SIDE, _LABEL, _COLUMNS = 224, 30, 5


def attention_picture(
    model: CaptionModel, processor: CaptionProcessor, image: Any, **generate_kwargs: Any
) -> Image.Image:
    """Caption an image with VISCON-Att, and draw it once for each word, lit where that word's attention lay."""
    if not model.config.on_grid:
        raise InputError("This model reads regions, which have no place on a grid to draw.")
    photo = open_image(image, for_size=max(_SIDE, processor.image_size))
    inputs = processor(images=photo, return_tensors="pt")
    output: Any = model.generate(**inputs, output_attentions=True, return_dict_in_generate=True, **generate_kwargs)
    words = processor.decode(output.sequences[0], skip_special_tokens=True).split()
    maps = output.attentions[0].float().cpu().unflatten(1, (model.config.grid_size, -1)).numpy()
    photo.thumbnail((_SIDE, _SIDE))
    width, height = max(photo.width, 100) + 4, photo.height + _LABEL
    sheet = Image.new("RGB", (width * min(len(words), _COLUMNS), height * -(-len(words) // _COLUMNS)), "white")
    pen, font, dark = ImageDraw.Draw(sheet), ImageFont.load_default(18), photo.point(lambda value: value // 5)
    for index, (word, weights) in enumerate(zip(words, maps, strict=False)):
        light = Image.fromarray((255 * weights / weights.max()).astype(np.uint8))
        left, top = index % _COLUMNS * width, index // _COLUMNS * height
        sheet.paste(
            Image.composite(photo, dark, light.resize(photo.size, Image.Resampling.BICUBIC)), (left, top + _LABEL)
        )
        pen.text((left + 4, top + 5), word, "black", font)
    return sheet
