"""The tags that matter to us, by ExifTool's names, and what a camera puts in them unasked."""

import re

from .exiftool import Tags

RECORD = "XMP-hfcaption:Record"
DESCRIPTION = "XMP-dc:Description"
ALT_TEXT = "XMP-iptcCore:AltTextAccessibility"
WRITER = "XMP-photoshop:CaptionWriter"
OUR_NAME = "hf-caption"

# Some programs show these in place of the description.
XMP_MIRROR = "XMP-tiff:ImageDescription"
IPTC_MIRROR = "IPTC:Caption-Abstract"
EXIF_MIRROR = "IFD0:ImageDescription"
MIRRORS = (XMP_MIRROR, IPTC_MIRROR, EXIF_MIRROR)
_NOTES = ("IFD0:XPComment", "IFD0:XPSubject", "PNG:Description", "PNG:Comment", "ExifIFD:UserComment")
DESCRIPTIONS = (DESCRIPTION, *MIRRORS, *_NOTES)

KEYWORDS = "XMP-dc:Subject"
LIGHTROOM_TREE = "XMP-lr:HierarchicalSubject"
DIGIKAM_TREE = "XMP-digiKam:TagsList"
KEYWORD_LISTS = (KEYWORDS, LIGHTROOM_TREE, DIGIKAM_TREE)

_MAKERS = "agfaphoto benq canon casio fujifilm gopro hp kodak konica leica lg minolta nikon olympus panasonic pentax"
_MAKERS += " polaroid praktica ricoh rollei samsung sanyo sony techwin vivitar"
_CAMERA_WORDS = {*_MAKERS.split(), "digital", "still", "camera", "pictures", "dsc", "csc"}
_MODES = (
    "bmd bsh btf btr bty burst cof dav dig edf fbt hdr ivi mde mon nfd nor ptr qrf rbt rhdr rpt sdr smart soft vivi"
)
_STOCK_TEXT = re.compile(
    rf"""
    (oz)?({_MODES.replace(" ", "|")})(pl)?(_\w+)?                    # a phone's shooting mode
    | (?i: ([a-z]:)?[\\/]?dcim([\\/][\w.]*)* | exif_jpeg\w* | oplus_\d+ | default | user\ comments? )
    | <[^<>]*(?i:digimax|kenox|samsung)[^<>]*>
    | [A-Z]+(\ [A-Z]+)?\ DIGITAL(\ [A-Z]+)?\ CAMERA
    | Maker:.*Date:.* | filter:.*;.* | Screenshot | Created\ with\ (The\ )?GIMP | My\ beautiful\ picture
    """,
    re.VERBOSE | re.DOTALL,
)


def text_of(tags: Tags, tag: str) -> str | None:
    """In the default language, or else in any."""
    names = [tag] if tag in tags else sorted(name for name in tags if name.startswith(f"{tag}-"))
    return tags[names[0]][0] if names else None


def is_stock(text: str, photo: Tags) -> bool:
    """Whether this is blank or a camera's own text: its maker's name, a mode's code or a path on its card."""
    if not text.strip() or _STOCK_TEXT.fullmatch(text.strip()):
        return True
    camera = " ".join(photo.get("IFD0:Make", []) + photo.get("IFD0:Model", []))
    words = text.lower().split()
    is_one_plain_word = len(words) == 1 and text.strip().isalpha() and not text.isupper()  # Olympus is a mountain too
    return not is_one_plain_word and set(words) <= _CAMERA_WORDS.union(camera.lower().split())


def values_of(tags: Tags, tag: str) -> list[str]:
    """A tag's values that are not blank. Windows and PNG keep a list as one text."""
    values = tags.get(tag, [])
    if tag in ("IFD0:XPKeywords", "IFD0:XPAuthor", "PNG:Keywords"):
        values = [part.strip() for value in values for part in re.split("[;,]" if "PNG" in tag else ";", value)]
    return [value for value in values if value.strip()]


def leaf(keyword: str) -> str:
    """`dog` for `Animals|Dog` or `Animals/Dog`."""
    return keyword.replace("/", "|").rpartition("|")[2].casefold()


def has_date(tags: Tags) -> bool:
    """Whether a photo says when it was taken, so that programs do not go by its file's date."""
    names = ("ExifIFD:DateTimeOriginal", "XMP-exif:DateTimeOriginal")
    return any(re.match("[12][0-9]{3}", value) for name in names for value in tags.get(name, []))
