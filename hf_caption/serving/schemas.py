"""Fit what a model knows of an image to a caller's JSON Schema. A rule that cannot be vouched for is a refusal."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..core.errors import InputError

# Names are compared in lower case, without what parts their words or a word such as "image" before them.
_SYNONYMS = {
    "caption": ("description", "alt", "alttext", "alternativetext", "title", "summary", "headline"),
    "labels": ("keywords", "tags", "objects"),
    "name": ("label", "tag", "keyword"),
    "text": ("ocr", "ocrtext", "visibletext", "extractedtext", "detectedtext", "textinimage", "writing"),
}
_FILLER = re.compile(r"^(?:image|photo|picture|short|long|brief|detailed)+(?=.)")
_FACT_OF = {synonym: fact for fact, synonyms in _SYNONYMS.items() for synonym in synonyms}
_TYPES = {str: "string", float: "number", bool: "boolean", list: "array", dict: "object"}
_BOUNDS = {str: ("minLength", "maxLength"), list: ("minItems", "maxItems"), float: ("minimum", "maximum")}
_FOLLOWED = {"type", "properties", "required", "additionalProperties", "items", "enum"}.union(*_BOUNDS.values())
_REMARKS = {
    "title",
    "description",
    "default",
    "examples",
    "$schema",
    "$id",
    "$comment",
    "$defs",
    "definitions",
    "nullable",
}
_MAX_OPTIONS = 4


class _MisfitError(Exception):
    pass


def fill_schema(schema: dict[str, Any], facts: dict[str, Any]) -> Any:
    with _refusing(f" This model gives: {', '.join(facts)}."):
        return _fit(schema, facts, schema)


def asks_for_writing(schema: dict[str, Any]) -> bool:
    """Whether it has a field for the writing in the picture, which is read only on demand."""
    with _refusing():
        return any(_fact(key) == "text" for option in _options(schema, schema) for key in option.get("properties", ()))


@contextmanager
def _refusing(remedy: str = "") -> Iterator[None]:
    try:
        yield
    except (_MisfitError, AttributeError, KeyError, TypeError) as error:  # any part of a schema may have any type
        cause = str(error)[:200] if isinstance(error, _MisfitError) else "it is not a valid schema"
        raise InputError(f"Cannot answer in this JSON schema: {cause}.{remedy}") from None


def _fact(key: str) -> str:
    name = _FILLER.sub("", re.sub(r"[\W_]", "", key.lower()))
    return _FACT_OF.get(name, name)


def _options(schema: dict[str, Any], root: dict[str, Any]) -> list[dict[str, Any]]:
    """The forms that a value may take. An optional value is written as a choice between it and null."""
    schema = _resolved(schema, root)
    for choice in ("anyOf", "oneOf"):
        if schema.keys() - _REMARKS == {choice}:
            return [_resolved(option, root) for option in schema[choice][:_MAX_OPTIONS]]
    return [schema]


def _resolved(schema: dict[str, Any], root: dict[str, Any]) -> dict[str, Any]:
    if schema.keys() - _REMARKS != {"$ref"}:
        return schema
    section, _, name = schema["$ref"].removeprefix("#/").partition("/")
    return root[section][name]


def _types(schema: dict[str, Any]) -> list[str]:
    types = schema.get("type", [])
    return [name.lower() for name in ([types] if isinstance(types, str) else types)]


def _is_nullable(schema: dict[str, Any], root: dict[str, Any]) -> bool:
    return schema.get("nullable") is True or any("null" in _types(option) for option in _options(schema, root))


def _fit(schema: dict[str, Any], value: Any, root: dict[str, Any]) -> Any:
    """The first option that fits is taken."""
    causes = []
    for option in _options(schema, root):
        try:
            return _fit_one(option, value, root)
        except _MisfitError as misfit:
            causes.append(str(misfit))
    raise _MisfitError(causes[0] if causes else "anyOf is empty")


def _fit_one(schema: dict[str, Any], value: Any, root: dict[str, Any]) -> Any:
    if unknown := schema.keys() - _FOLLOWED - _REMARKS:
        raise _MisfitError(f"the rule {min(unknown)} is not supported")
    types = _types(schema) or [_TYPES[type(value)]]
    if isinstance(value, dict) and "object" not in types:
        value = value.get("name", value)  # a label, where plain keywords are wanted
    if isinstance(value, list) and "array" not in types and "string" in types:
        value = ", ".join(_fit_one({"type": "string"}, each, root) for each in value)
    if _TYPES[type(value)] not in types:
        raise _MisfitError(f"it wants {' or '.join(types)} where there is {_TYPES[type(value)]}")
    if isinstance(value, dict):
        value = _fit_object(schema, value, root)
    elif isinstance(value, list):
        value = [_fit(schema.get("items", {}), each, root) for each in value[: schema.get("maxItems")]]
    _check_bounds(schema, value)
    return value


def _fit_object(schema: dict[str, Any], facts: dict[str, Any], root: dict[str, Any]) -> dict[str, Any]:
    if "properties" not in schema and "required" not in schema:
        return facts if schema.get("additionalProperties", True) is True else {}
    fitted = {}
    for key, rules in schema.get("properties", {}).items():
        if (fact := _fact(key)) in facts:
            fitted[key] = _fit(rules, facts[fact], root)
        elif _is_nullable(rules, root):
            fitted[key] = None
    if absent := [key for key in schema.get("required", ()) if key not in fitted]:
        raise _MisfitError(f"it requires {absent[0]!r}")
    if all(value is None for value in fitted.values()):
        raise _MisfitError("none of its properties is known")
    return fitted


def _check_bounds(schema: dict[str, Any], value: Any) -> None:
    if type(value) in _BOUNDS:
        least, most = _BOUNDS[type(value)]
        size = value if isinstance(value, float) else len(value)
        if not schema.get(least, size) <= size <= schema.get(most, size):
            raise _MisfitError(f"the answer lies outside {least} and {most}")
    if "enum" in schema and value not in schema["enum"]:
        raise _MisfitError(f"{value!r} is not in its enum")
