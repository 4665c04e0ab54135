"""Fit what a model knows of an image to a caller's JSON Schema. A rule that cannot be vouched for is a refusal."""

from typing import Any

from ..models.errors import InputError

_SYNONYMS = {
    "caption": ("description", "alt", "alt_text", "text", "title", "summary"),
    "labels": ("keywords", "tags", "objects"),
    "name": ("label", "tag", "keyword"),
}
_FACT_OF = {synonym: fact for fact, synonyms in _SYNONYMS.items() for synonym in synonyms}
_TYPES = {str: "string", float: "number", bool: "boolean", list: "array", dict: "object"}
_BOUNDS = {str: ("minLength", "maxLength"), list: ("minItems", "maxItems"), float: ("minimum", "maximum")}
_FOLLOWED = {"type", "properties", "required", "additionalProperties", "items", "enum"}.union(*_BOUNDS.values())
_REMARKS = {"title", "description", "default", "examples", "$schema", "$id", "$defs", "definitions"}
_MAX_OPTIONS = 4


class _MisfitError(Exception):
    pass


def fill_schema(schema: dict[str, Any], facts: dict[str, Any]) -> Any:
    try:
        return _fit(schema, facts, schema)
    except _MisfitError as misfit:
        cause = str(misfit)[:200]
    except (AttributeError, KeyError, TypeError):  # the schema is the caller's, and any part may have any type
        cause = "it is not a valid schema"
    raise InputError(f"Cannot answer in this JSON schema: {cause}. This model gives: {', '.join(facts)}.")


def _fit(schema: dict[str, Any], value: Any, root: dict[str, Any]) -> Any:
    """An optional value is written as `anyOf`: the first option that fits is taken."""
    if schema.keys() - _REMARKS != {"anyOf"}:
        return _fit_one(schema, value, root)
    causes = []
    for option in schema["anyOf"][:_MAX_OPTIONS]:
        try:
            return _fit_one(option, value, root)
        except _MisfitError as misfit:
            causes.append(str(misfit))
    raise _MisfitError(causes[0] if causes else "anyOf is empty")


def _fit_one(schema: dict[str, Any], value: Any, root: dict[str, Any]) -> Any:
    if schema.keys() - _REMARKS == {"$ref"}:
        section, _, name = schema["$ref"].removeprefix("#/").partition("/")
        schema = root[section][name]
    if unknown := schema.keys() - _FOLLOWED - _REMARKS:
        raise _MisfitError(f"the rule {min(unknown)} is not supported")
    types = schema.get("type", _TYPES[type(value)])
    types = [types] if isinstance(types, str) else types
    if isinstance(value, dict) and "name" in value and "object" not in types:
        value = value["name"]  # a label, where plain keywords are wanted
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
        fact = _FACT_OF.get(key.lower(), key.lower())
        if fact in facts:
            fitted[key] = _fit(rules, facts[fact], root)
    if absent := [key for key in schema.get("required", ()) if key not in fitted]:
        raise _MisfitError(f"it requires {absent[0]!r}")
    if not fitted:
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
