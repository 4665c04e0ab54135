"""A saved tiny model that has keywords, trust and kinds, and takes a user's names."""

from helpers import NAMES, make_open_model, make_processor, make_text_backbone

# A user's name takes the place of the model's own of the same letters, so with these every keyword is the user's.
OWN_NAMES = [entry.partition("|")[0].upper() for entry in NAMES]


def save_open_model(folder):
    """It marks every caption for review."""
    model = make_open_model(backbone_name=str(make_text_backbone(folder / "siglip")), thresholds={"review": 1.0})
    model.save_pretrained(folder / "model")
    make_processor(model).save_pretrained(folder / "model")
    return folder / "model"
