"""The one rule: we change only what we wrote and the user has not touched. What they removed stays removed."""

import copy
from collections.abc import Sequence

from ...batching import Row
from .exiftool import UNKNOWN_LETTER, Change
from .record import NOT_OURS, Metadata, digest
from .tags import (
    ALT_TEXT,
    DESCRIPTION,
    DESCRIPTIONS,
    DIGIKAM_TREE,
    EXIF_MIRROR,
    IPTC_MIRROR,
    KEYWORDS,
    LIGHTROOM_TREE,
    MIRRORS,
    OUR_NAME,
    WRITER,
    XMP_MIRROR,
    is_stock,
    leaf,
    text_of,
    values_of,
)

REVIEW_KEYWORD = "caption to review"

_OLDER_KEYWORDS = ("IPTC:Keywords", "IFD0:XPKeywords", "PNG:Keywords")


class Plan:
    """The `changes` that a row makes to the `target`, and its `record` after them.

    `files` are the photo's sidecars and then the photo. An edit in any of them is honoured in all.
    `is_new` means that the target is a first sidecar, which must take over the user's words or it would hide them.
    """

    def __init__(self, row: Row, target: Metadata, files: Sequence[Metadata], *, overwrite: bool, is_new: bool) -> None:
        self._target, self._photo, self._is_new = target, files[-1], is_new
        self._files = [target, *(file for file in files if file is not target)]
        self._captions = {caption for file in self._files for caption in file.record.captions}
        self.changes: list[Change] = []
        self.record = copy.deepcopy(target.record)

        earlier = [file for file in self._files if file.record.has_row]
        standing = max(earlier, key=lambda file: file.record.reviewed, default=None)
        if standing is None or row.get("reviewed") or (overwrite and not standing.record.reviewed):
            caption, keywords = row["caption"], row.get("keywords")
            self.record.reviewed = bool(row.get("reviewed"))
            is_doubtful = bool(row.get("review")) and not self.record.reviewed
        else:
            caption = standing.our_text(DESCRIPTION) or standing.our_text(ALT_TEXT) or ""
            ours = standing.our_keywords()
            keywords = row.get("keywords") if standing.record.keywords is None else ours
            is_doubtful = REVIEW_KEYWORD in ours
            self.record.reviewed = standing.record.reviewed
        shows_caption = self._plan_texts(caption if caption.strip() else "")
        self.is_marked = REVIEW_KEYWORD in self._plan_keywords(
            keywords, is_doubtful and shows_caption, bool(row.get("reviewed"))
        )

    def _is_theirs(self, file: Metadata, tag: str) -> bool:
        """Whether the user wrote, changed or removed this tag's text."""
        if tag in file.record.texts:
            return file.our_text(tag) is None
        text = text_of(file.tags, tag)
        return text is not None and digest(text) not in self._captions and not is_stock(text, self._photo.tags)

    def _their_text(self, tags: Sequence[str]) -> str | None:
        """The user's words. Empty if they removed those of the first tag, and None if they never had any."""
        texts = (text_of(file.tags, tag) for tag in tags for file in self._files if self._is_theirs(file, tag))
        if text := next((text for text in texts if text and text.strip()), None):
            return "" if UNKNOWN_LETTER in text else text
        return "" if any(self._is_theirs(file, tags[0]) for file in self._files) else None

    def _plan_texts(self, caption: str) -> bool:
        """Whether the file is left with our caption in it."""
        their_description, their_alt_text = self._their_text(DESCRIPTIONS), self._their_text([ALT_TEXT])
        described = (file.record.texts.get(DESCRIPTION) or file.tags.get(WRITER) == [OUR_NAME] for file in self._files)
        if their_description is not None and any(described) and their_alt_text is None:
            their_alt_text = ""  # they corrected our caption, so it is stale as alt text too
        description = self._plan_text(DESCRIPTION, their_description, caption)
        self._plan_text(ALT_TEXT, their_alt_text, caption)
        is_ours = their_description is None and bool(caption)
        self._plan_mirrors(description, is_ours)
        writer = self._target.tags.get(WRITER)
        if is_ours and writer is None and DESCRIPTION not in self._target.record.texts:
            self.changes.append((f"{WRITER}=", OUR_NAME))
        elif not is_ours and writer == [OUR_NAME] and self._target.record.texts.get(DESCRIPTION):
            self.changes.append((f"{WRITER}=", ""))
        shows_caption = bool(caption) and None in (their_description, their_alt_text)
        if shows_caption:
            self.record.captions = sorted({*self.record.captions, digest(caption)})
        return shows_caption

    def _plan_text(self, tag: str, theirs: str | None, caption: str) -> str:
        """The text that the tag is left with."""
        present = text_of(self._target.tags, tag) or ""
        if theirs is None:
            self._write_ours(tag, caption)
            return caption
        self.record.texts.setdefault(tag, NOT_OURS)
        if self._is_theirs(self._target, tag) or not (present or self._is_new):
            return present
        self._write(tag, theirs)
        return theirs

    def _plan_mirrors(self, description: str, is_ours: bool) -> None:
        """Where a camera's text would be shown in place of the description, the description is repeated."""
        target, photo = self._target, self._photo
        hides_exif = target is not photo and EXIF_MIRROR in photo.tags and not self._is_theirs(photo, EXIF_MIRROR)
        for tag in MIRRORS:
            present = text_of(target.tags, tag)
            is_wanted = present is not None or (tag == XMP_MIRROR and hides_exif)
            is_our_copy = tag in target.record.texts or digest(present or "") in self._captions
            if is_wanted and (is_ours or is_our_copy) and not self._is_theirs(target, tag):
                self._write_ours(tag, description)
        iptc_digest = photo.tags.get("Photoshop:IPTCDigest")
        changes_iptc = any(operation.startswith(IPTC_MIRROR) for operation, _ in self.changes)
        if changes_iptc and iptc_digest and iptc_digest == photo.tags.get("File:CurrentIPTCDigest"):
            self.changes.append(("Photoshop:IPTCDigest=", "new"))  # or Adobe's programs would prefer IPTC to XMP

    def _write_ours(self, tag: str, text: str) -> None:
        self._write(tag, text)
        if text:
            self.record.texts[tag] = digest(text)
        else:
            self.record.texts.pop(tag, None)

    def _write(self, tag: str, text: str) -> None:
        if text != (text_of(self._target.tags, tag) or ""):
            language = "-x-default" if tag.startswith("XMP") else ""  # with none named, ExifTool deletes the others
            self.changes.append((f"{tag}{language}=", text))

    def _plan_keywords(self, keywords: list[str] | None, is_doubtful: bool, is_reviewed: bool) -> list[str]:
        """Our keywords that the file is left with. With no `keywords`, those that we added before stay."""
        target, record = self._target, self.record
        ours = target.our_keywords()
        record.closed = any(file.record.closed for file in self._files)
        if record.closed and not is_reviewed:
            keywords = None
        wanted = [word for word in (ours if keywords is None else keywords) if word.strip() not in ("", REVIEW_KEYWORD)]
        wanted += [REVIEW_KEYWORD] if is_doubtful else []
        deleted = set().union(*(file.deleted_keywords() for file in self._files))
        wanted = [word for word in dict.fromkeys(wanted) if digest(leaf(word)) not in deleted]

        withdrawn = [word for word in ours if word not in wanted]
        carried = self._keywords_to_carry(deleted)
        present = [word for words in (*target.lists.values(), *carried.values()) for word in words]
        known = {leaf(word) for word in present if word not in withdrawn}
        added = [word for word in wanted if leaf(word) not in known]
        written = []
        for tag, words in carried.items():
            self.changes += [(f"{tag}-=", word) for word in withdrawn if tag in target.lists]
            if added or self._is_new:
                self.changes += [(f"{tag}+=", word) for word in words + added]
                written += words + added

        kept = [word for word in ours if word in wanted] + added
        if keywords is not None or kept or record.keywords:
            record.keywords = sorted(map(digest, kept))
        seen = target.leaves.union(record.seen) - {digest(leaf(word)) for word in withdrawn}
        record.seen = sorted(seen | deleted | {digest(leaf(word)) for word in written})
        return kept

    def _keywords_to_carry(self, deleted: set[str]) -> dict[str, list[str]]:
        """The lists to write, each with the user's keywords that it lacks. Programs read only the first that exists."""
        target = self._target
        if target.lists and target.record.seen and not self._is_new:
            return {tag: [] for tag in target.lists}  # a list that the user removed is not started again
        # These programs put all of a photo's keywords in its sidecar, so the user took off any that it lacks.
        toolkit = text_of(target.tags, "XMP-x:XMPToolkit") or ""
        is_whole = target is not self._photo and not self._is_new and ("Exiv2" in toolkit or "Adobe" in toolkit)
        sources = [target] if is_whole else self._files

        def theirs(*tags: str) -> list[str]:
            found = ((file, word) for tag in tags for file in sources for word in values_of(file.tags, tag))
            words = (word for file, word in found if file is target or word not in file.our_keywords())
            return [word for word in words if digest(leaf(word)) not in deleted and UNKNOWN_LETTER not in word]

        flat, digikam = theirs(KEYWORDS, *_OLDER_KEYWORDS), theirs(DIGIKAM_TREE)
        paths = theirs(LIGHTROOM_TREE) or [path.replace("/", "|") for path in digikam]
        in_paths = {part.casefold() for path in paths for part in path.split("|")}
        loose = [word for word in flat if word.casefold() not in in_paths]
        lists = {KEYWORDS: flat, LIGHTROOM_TREE: paths + loose} | ({DIGIKAM_TREE: digikam + loose} if digikam else {})
        carried = {}
        for tag, words in lists.items():
            present = target.lists.get(tag, [])
            is_open = self._is_new or not present
            carried[tag] = [word for word in dict.fromkeys(words) if is_open and word not in present]
        return carried
