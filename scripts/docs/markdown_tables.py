"""Figures as Markdown."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]


def results(name: str) -> dict[str, Any]:
    return json.loads((ROOT / "docs" / "results" / f"{name}.json").read_text(encoding="utf-8"))


def markdown_table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (head, *rows)]
    lines.insert(1, "|---" * len(head) + "|")
    return "\n".join(lines) + "\n"


def measures_table(measures: dict[str, str]) -> str:
    return markdown_table(["Measure", "Result"], measures.items())


def with_interval(value: float, bounds: Sequence[float], signed: bool = False) -> str:
    style = "+.1f" if signed else ".1f"
    low, high = bounds
    return f"{value:{style}} [{low:{style}}, {high:{style}}]"


def cell(scores: dict[str, Any], name: str) -> str:
    """One of a system's scores, with its interval if it has one."""
    if scores[name] is None:
        return "-"
    bounds = scores.get("intervals", {}).get(name)
    return with_interval(scores[name], bounds) if bounds else f"{scores[name]:.1f}"


def gain(comparison: dict[str, Any] | None) -> str:
    """A paired difference."""
    return "-" if comparison is None else with_interval(comparison["difference"], comparison["interval"], signed=True)
