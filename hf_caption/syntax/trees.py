"""Constituency trees in Penn Treebank brackets, and their boxes."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from ..core.errors import InputError


class Tree(NamedTuple):
    """A phrase with children, or a tagged word."""

    label: str
    children: tuple["Tree", ...] = ()
    word: str = ""

    def __str__(self) -> str:
        return f"({self.label} {self.word or ' '.join(map(str, self.children))})"

    def leaves(self) -> list["Tree"]:
        return [self] if self.word else [leaf for child in self.children for leaf in child.leaves()]


def read_trees(text: str) -> Iterator[Tree]:
    """Every tree in the text. A tree may span lines."""
    open_nodes: list[list] = []
    for token in re.findall(r"[()]|[^\s()]+", text):
        if token == "(":
            open_nodes.append([])
        elif not open_nodes:
            raise InputError(f"{token!r} stands outside any bracketed tree.")
        elif token != ")":
            open_nodes[-1].append(token)
        else:
            parts = open_nodes.pop()
            label = parts.pop(0) if parts and isinstance(parts[0], str) else "ROOT"
            if len(parts) == 1 and isinstance(parts[0], str) and label not in ("NP", "VP"):
                tree = Tree(label, word=parts[0])
            else:
                tree = Tree(label, tuple(Tree("X", word=part) if isinstance(part, str) else part for part in parts))
            if open_nodes:
                open_nodes[-1].append(tree)
            else:
                yield tree
    if open_nodes:
        raise InputError("A bracketed tree is never closed.")


def letters(word: str) -> str:
    """A word less case and punctuation, which is all that two tokenizers are sure to agree on."""
    if re.fullmatch(r"-[LR][RSC]B-", word):
        return ""
    return "".join(filter(str.isalnum, word.lower()))


def spelling(tree: Tree) -> str:
    return "".join(letters(leaf.word) for leaf in tree.leaves() if leaf.label != "-NONE-")


def _kind(tree: Tree) -> str | None:
    label = re.split("[-=]", tree.label)[0]  # NP-SBJ is an NP
    return label if label in ("NP", "VP") and not tree.word else None


def _holds_phrase(tree: Tree) -> bool:
    return any(_kind(child) or _holds_phrase(child) for child in tree.children)


def _pieces(tree: Tree, level: int, depth: int = 0) -> Iterator[Tree]:
    """The phrases that are boxes at this level, and the words left over between them, in order."""
    depth += _kind(tree) is not None
    if tree.word or (_kind(tree) and (depth == level or not _holds_phrase(tree))):
        yield tree
    else:
        for child in tree.children:
            yield from _pieces(child, level, depth)


def cut_boxes(tree: Tree, level: int, words: Sequence[str]) -> list[tuple[str, int]]:
    """The type and length of each box over `words`, which are the tree's words or the first of them.

    Depth counts the NP and VP nodes above and including a node. A box is an NP or VP at depth `level`, or a
    shallower one with neither beneath it. Each run of the other words is a box too: VP if it holds a verb, else CP.
    """
    kinds: list[str] = []
    sizes: list[int] = []  # in letters, so that the tree may split words its own way
    in_run = False
    for piece in _pieces(tree, level):
        if not (size := len(spelling(piece))):
            continue
        if not (piece.word and in_run):
            kinds.append(_kind(piece) or "CP")
            sizes.append(0)
        in_run = bool(piece.word)
        if in_run and piece.label.startswith(("VB", "MD")):
            kinds[-1] = "VP"
        sizes[-1] += size
    if not kinds:
        return [("CP", len(words))]
    ends = list(accumulate(sizes))[:-1]
    starts = accumulate((len(letters(word)) for word in words[:-1]), initial=0)
    return [(kinds[box], count) for box, count in Counter(bisect_right(ends, start) for start in starts).items()]


def boxes_text(boxes: Sequence[tuple[str, int]]) -> str:
    return " ".join(f"{kind}:{length}" for kind, length in boxes)
