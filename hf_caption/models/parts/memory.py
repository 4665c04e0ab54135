"""What an encoder hands to a decoder."""

from typing import NamedTuple

from torch import Tensor


class Candidates(NamedTuple):
    """The names nearest to each image. Each has two forms, its singular and then its plural.

    To a decoder, a form is one token however many words it has. Form i is the token `vocab_size + i`, unless it is
    one common word: then that word's own token stands for it.
    """

    photos: Tensor  # (images, feature size): the images' embeddings, of length 1
    names: Tensor  # (images, names): places in the model's list, the nearest first
    scores: Tensor  # (images, names): their similarities to the image
    likeness: Tensor  # (images, names, names): the cosines between them, about the average name
    spellings: Tensor  # (images, forms, words): word ids, padded
    lengths: Tensor  # (images, forms): 0 for a plural that does not exist
    is_word: Tensor  # (images, forms): true for a form that is one common word
    keys: Tensor  # (images, forms, width): a decoder's state scores a form by its product with this
    inputs: Tensor  # (images, forms, width): a form's embedding as an input
    all_scores: Tensor  # (images, the model's names): the similarity of each
    banned: Tensor | None = None  # (images, vocabulary + forms): the tokens that the user has ruled out


class Memory(NamedTuple):
    """Encoded images."""

    states: Tensor  # (images, regions, width)
    mask: Tensor | None  # (images, 1, 1, regions), true for a real region
    candidates: Candidates | None = None  # of an open vocabulary

    def mean(self) -> Tensor:
        """(images, width), over the real regions."""
        if self.mask is None:
            return self.states.mean(1)
        real = self.mask[:, 0].mT  # (images, regions, 1)
        return (self.states * real).sum(1) / real.sum(1)


def per_row(values: Tensor, rows: int) -> Tensor:
    """Each image's values, once for each of its rows of text."""
    return values if len(values) == rows else values.repeat_interleave(rows // len(values), 0)
