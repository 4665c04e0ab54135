"""A constituency tree from a dependency parse, such as spaCy's own."""

from collections.abc import Sequence
from typing import NamedTuple

from .trees import Tree

_MODIFIERS = {"amod", "compound", "nummod", "det", "poss", "nmod", "quantmod", "advmod", "case", "flat"}
_ARGUMENTS = {"pobj", "dobj", "obj", "nsubj", "nsubjpass"}


class Word(NamedTuple):
    text: str
    tag: str  # the treebank's tag
    pos: str  # the universal tag
    relation: str
    head: int  # its own index at the root


def _projective_heads(words: Sequence[Word]) -> list[int]:
    """Heads with crossing arcs lifted and all roots joined under -1, so that every subtree is a run of words."""
    heads = [-1 if word.head == index else word.head for index, word in enumerate(words)]

    def under(node: int, ancestor: int) -> bool:
        while node not in (ancestor, -1):
            node = heads[node]
        return node == ancestor

    lifted = True
    while lifted:
        lifted = False
        for index, head in enumerate(heads):
            if not all(under(between, head) for between in range(min(index, head) + 1, max(index, head))):
                heads[index], lifted = heads[head], True
    return heads


def _subject_and_rest(tree: Tree) -> tuple[Tree, ...]:
    """Most captions are noun phrases: "a woman and a man walking on a road". Make the participle their predicate."""
    if tree.label == "NP":
        for place, child in enumerate(tree.children[1:], start=1):
            first, *rest = _subject_and_rest(child)
            if first.label == "VP" or rest:
                own = (*tree.children[:place], *([first] if rest else []))
                return (own[0] if len(own) == 1 else Tree("NP", own), *(rest or [first]), *tree.children[place + 1 :])
    return (tree,)


def dependency_tree(words: Sequence[Word]) -> Tree:
    """A noun with what precedes it is an NP, and a verb with all but its subject is a VP."""
    children: dict[int, list[int]] = {index: [] for index in range(-1, len(words))}
    for index, head in enumerate(_projective_heads(words)):
        children[head].append(index)

    def phrases(indices: Sequence[int]) -> tuple[Tree, ...]:
        return tuple(phrase(index) for index in indices)

    def phrase(index: int) -> Tree:
        word = words[index]
        is_verb = word.pos in ("VERB", "AUX") and word.relation not in _MODIFIERS | _ARGUMENTS
        leaf = Tree("VB" if is_verb and not word.tag.startswith(("VB", "MD")) else word.tag or "X", word=word.text)
        before = [child for child in children[index] if child < index]
        left, right = phrases(before), phrases(children[index][len(before) :])
        if is_verb and not word.relation.startswith("aux"):
            subjects = [place + 1 for place, child in enumerate(before) if "subj" in words[child].relation]
            cut = max(subjects, default=0)
            verb_phrase = Tree("VP", (*left[cut:], leaf, *right))
            return Tree("S", (*left[:cut], verb_phrase)) if cut else verb_phrase
        has_article = any(words[child].pos == "DET" for child in before)
        if (
            word.relation in _ARGUMENTS
            or has_article
            or (word.pos in ("NOUN", "PROPN", "PRON", "NUM") and word.relation not in _MODIFIERS)
        ):
            base = Tree("NP", (*(each for part in left for each in part.leaves()), leaf))
            return Tree("NP", (base, *right)) if right else base
        return Tree("PP" if word.pos == "ADP" else "X", (*left, leaf, *right)) if left or right else leaf

    roots = tuple(part for root in phrases(children[-1]) for part in _subject_and_rest(root))
    return roots[0] if len(roots) == 1 and roots[0].label == "S" else Tree("S", roots)
