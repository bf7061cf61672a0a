"""Fits names into boxes, so that names that differ never read the same."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest

from pipeledger.model.formatting import shortened

_CUT = "…"


def split_name(name: str) -> tuple[str, str]:
    """Return a table's schema and own name, or a file's folder and own name."""
    start, _, last = name.rpartition("/" if "/" in name else ".")
    return (start, last) if start and last else ("", name)


def distinguishing(names: Mapping[str, str], choices: Mapping[str, Sequence[str]], room: int) -> dict[str, str]:
    """Return the first of each key's choices that tells it from the other keys of the same name, shortened."""
    chosen = {key: own[0] for key, own in choices.items()}
    for turn in range(1, max(map(len, choices.values()))):
        counts = Counter((names[key], text) for key, text in chosen.items())
        alike = [key for key, text in chosen.items() if counts[names[key], text] > 1]
        chosen |= {key: choices[key][turn] for key in alike if turn < len(choices[key])}
    namesakes = defaultdict(set)
    for key, text in chosen.items():
        namesakes[names[key]].add(text)
    labels = {name: _numbered(_at_differences(sorted(texts), room), room) for name, texts in namesakes.items()}
    return {key: labels[names[key]][text] for key, text in chosen.items()}


def distinct_labels(texts: Iterable[str], room: int) -> dict[str, str]:
    """Shorten each text. Where that would make two alike, the place where they differ is kept instead."""
    labels = {text: shortened(text, room) for text in sorted(set(texts))}
    for alike in _alike(labels):
        labels |= _at_differences(alike, room)
    return _numbered(labels, room)


def wrapped(text: str, width: int, most: int) -> list[str]:
    """Break a text that fits in `most` lines, between its words wherever the rest still fits."""
    if len(text) <= width:
        return [text]
    breaks = (found.end() for found in re.finditer(r"[ ._/…-]+", text))
    at = max((at for at in breaks if len(text) - width * (most - 1) <= at <= width), default=width)
    return [text[:at], *wrapped(text[at:], width, most - 1)]


def _at_differences(texts: list[str], room: int) -> dict[str, str]:
    if len(texts) == 1:
        return {texts[0]: shortened(texts[0], room)}
    labels = {}
    for text in texts:
        same = max(_first_difference(text, other) for other in texts if other != text)
        start = max(0, min(same - room // 3, len(text) - room + 1))
        rest = _CUT * (start > 0) + text[start:]
        labels[text] = text if len(text) <= room else rest if len(rest) <= room else rest[: room - 1] + _CUT
    return labels


def _numbered(labels: dict[str, str], room: int) -> dict[str, str]:
    """Number those that are still alike, which differ in several places."""
    alike = [text for group in _alike(labels) for text in group if len(text) > room]
    return labels | {text: f"{shortened(text, room - 6)} ({number})" for number, text in enumerate(alike, 1)}


def _first_difference(text: str, other: str) -> int:
    return next(at for at, (one, two) in enumerate(zip_longest(text, other)) if one != two)


def _alike(labels: dict[str, str]) -> list[list[str]]:
    groups = defaultdict(list)
    for text, label in labels.items():
        groups[label].append(text)
    return [group for group in groups.values() if len(group) > 1]
