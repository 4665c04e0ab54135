"""darktable and digiKam read a sidecar instead of the photo, so a first sidecar must repeat what the photo says."""

from xml.etree import ElementTree

from .exiftool import PACKET, UNKNOWN_LETTER, Change, Tags
from .tags import ALT_TEXT, DESCRIPTION, KEYWORD_LISTS, WRITER, text_of, values_of

_EMPTY_SIDECAR = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description rdf:about=""/></rdf:RDF></x:xmpmeta>\n'
)

_OLDER_TAGS = {
    "XMP-dc:Title": ("IPTC:ObjectName", "IFD0:XPTitle", "PNG:Title"),
    "XMP-dc:Creator": ("IPTC:By-line", "IFD0:Artist", "IFD0:XPAuthor", "PNG:Author"),
    "XMP-dc:Rights": ("IPTC:CopyrightNotice", "IFD0:Copyright", "PNG:Copyright"),
    "XMP-xmp:Rating": ("IFD0:Rating",),
    "XMP-xmp:Label": (),
    "XMP-iptcCore:CountryCode": ("IPTC:Country-PrimaryLocationCode",),
    "XMP-iptcCore:Location": ("IPTC:Sub-location",),
    "XMP-photoshop:AuthorsPosition": ("IPTC:By-lineTitle",),
    "XMP-photoshop:Country": ("IPTC:Country-PrimaryLocationName",),
    "XMP-photoshop:Instructions": ("IPTC:SpecialInstructions",),
    "XMP-photoshop:State": ("IPTC:Province-State",),
    "XMP-photoshop:TransmissionReference": ("IPTC:OriginalTransmissionReference",),
    **{
        f"XMP-photoshop:{name}": (f"IPTC:{name}",)
        for name in ("Category", "City", "Credit", "Headline", "Source", "SupplementalCategories")
    },
}
_EDIT_HISTORIES = ("XMP-crs", "XMP-darktable")


def is_well_formed(packet: str | bytes) -> bool:
    try:
        ElementTree.fromstring(packet)
    except (ElementTree.ParseError, ValueError, LookupError):
        return False
    return True


def packet_of(photo: Tags) -> str:
    """The photo's XMP as XML."""
    return "".join(photo.get(PACKET, [])).strip()


def first_sidecar(photo: Tags) -> tuple[bytes, Tags, list[Change]]:
    """What the sidecar starts as, the tags in that, and the changes that complete it."""
    content, tags = _EMPTY_SIDECAR, {}
    if is_well_formed(packet := packet_of(photo)):
        content, tags = packet.encode(), {name: values for name, values in photo.items() if name.startswith("XMP-")}
    changes = unhiding(photo, tags)
    # An exported photo lists the edits that made it. In a sidecar, they would be applied a second time.
    changes += [(f"{group}:all=", "") for group in _EDIT_HISTORIES if any(name.startswith(group) for name in tags)]
    if "XMP-tiff:Orientation" in tags and "IFD0:Orientation" in photo:  # the first is often stale
        changes.append(("XMP-tiff:Orientation#=", photo["IFD0:Orientation"][0]))
    return content, tags, changes


def unhiding(photo: Tags, sidecar: Tags) -> list[Change]:
    """The changes that give a sidecar the rating, title, credits and place that only its photo has."""
    changes = []
    for tag, older in _OLDER_TAGS.items():
        values = next(filter(None, (values_of(photo, name) for name in (tag, *older))), [])
        if text_of(sidecar, tag) is None:
            changes += [(f"{tag}=", value) for value in values if UNKNOWN_LETTER not in value]
    return changes


def is_bare(sidecar: Tags) -> bool:
    """Whether the first release made this sidecar, and no photo program has saved it since."""
    released = {PACKET, "XMP-x:XMPToolkit", DESCRIPTION, ALT_TEXT, WRITER, *KEYWORD_LISTS}
    return ALT_TEXT in sidecar and sidecar.keys() <= released
