"""Which tags a caption and its keywords go into, given the tags that a photo and its sidecars already have."""

from collections.abc import Sequence

from ..captioner import Row
from .exiftool import Tags

_DESCRIPTION = "XMP-dc:Description"
_ALT_TEXT = "XMP-iptcCore:AltTextAccessibility"
_WRITER = "XMP-photoshop:CaptionWriter"
_OLDER_DESCRIPTIONS = ("XMP-tiff:ImageDescription", "IPTC:Caption-Abstract", "IFD0:ImageDescription")
_KEYWORDS = "XMP-dc:Subject"
_OLDER_KEYWORDS = "IPTC:Keywords"
_LIGHTROOM_TREE = "XMP-lr:HierarchicalSubject"
_DIGIKAM_TREE = "XMP-digiKam:TagsList"

# A star adds the tag's other languages.
TAGS = (
    *(f"{_DESCRIPTION}*", f"{_ALT_TEXT}*", _WRITER, *_OLDER_DESCRIPTIONS),
    *(_KEYWORDS, _OLDER_KEYWORDS, _LIGHTROOM_TREE, _DIGIKAM_TREE),
)

_OUR_NAME = "hf-caption"
_CAMERA_DESCRIPTIONS = {"OLYMPUS DIGITAL CAMERA", "SONY DSC", "SAMSUNG CAMERA PICTURES", "DIGITAL CAMERA", "default"}


def _text(tags: Tags, tag: str) -> str | None:
    """In the default language, or else in any."""
    names = sorted(name for name in tags if name == tag or name.startswith(f"{tag}-"))
    texts = (tags[name][0] for name in names)
    return next((text for text in texts if text.strip() not in _CAMERA_DESCRIPTIONS), None)


def _first(sources: Sequence[Tags], *names: str) -> list[str]:
    return next((tags[name] for name in names for tags in sources if name in tags), [])


def is_complete(tags: Tags, with_keywords: bool) -> bool:
    return bool(_text(tags, _DESCRIPTION) and _text(tags, _ALT_TEXT)) and (_KEYWORDS in tags or not with_keywords)


def _without_ours(tags: Tags) -> Tags:
    """We name ourselves as the writer, and give both texts the same words. A user's edit makes them differ."""
    if tags.get(_WRITER) == [_OUR_NAME] and tags.get(_DESCRIPTION) == tags.get(_ALT_TEXT):
        return {name: values for name, values in tags.items() if name not in (_DESCRIPTION, _ALT_TEXT)}
    return tags


def changes(row: Row, target: Tags, sources: Sequence[Tags], overwrite: bool) -> list[tuple[str, str]]:
    """What ExifTool is to do to a file that has the `target` tags. `sources` are those of the photo and its sidecars.

    Programs read only the first place that has a tag. So a tag that we start takes the user's values from the others.
    """
    if overwrite:
        target, sources = _without_ours(target), [_without_ours(tags) for tags in sources]
    return _text_changes(row["caption"], target, sources) + _keyword_changes(row.get("keywords", []), target, sources)


def _text_changes(caption: str, target: Tags, sources: Sequence[Tags]) -> list[tuple[str, str]]:
    needed = []
    for tag, older in ((_DESCRIPTION, _OLDER_DESCRIPTIONS), (_ALT_TEXT, ())):
        if _text(target, tag) is None:
            texts = (_text(tags, name) for name in (tag, *older) for tags in sources)
            text = next(filter(None, texts), caption)
            needed.append((f"{tag}-x-default=", text))  # with no language named, ExifTool deletes the others
            if tag == _DESCRIPTION and text == caption and _WRITER not in target:
                needed.append((f"{_WRITER}=", _OUR_NAME))
    return needed


def _keyword_changes(keywords: list[str], target: Tags, sources: Sequence[Tags]) -> list[tuple[str, str]]:
    flat = _first(sources, _KEYWORDS, _OLDER_KEYWORDS)
    digikam = _first(sources, _DIGIKAM_TREE)
    lightroom = _first(sources, _LIGHTROOM_TREE) or [path.replace("/", "|") for path in digikam] or flat
    lists = {_KEYWORDS: flat, _LIGHTROOM_TREE: lightroom} | ({_DIGIKAM_TREE: digikam} if digikam else {})
    needed = []
    for tag, elsewhere in lists.items():
        present = target.get(tag, [])
        carried = [] if present else elsewhere
        known = {_leaf(path) for path in present or elsewhere}
        new = [word for word in keywords if _leaf(word) not in known]
        needed += [(f"{tag}+=", word) for word in carried + new]
    return needed


def _leaf(path: str) -> str:
    """`dog` for `Animals|Dog` or `Animals/Dog`."""
    return path.replace("/", "|").rpartition("|")[2].casefold()
