"""A data profile as one page, with no script and nothing to fetch."""

from collections.abc import Sequence
from importlib.resources import files
from xml.etree.ElementTree import Element, SubElement, tostring

from refold.execution.report import OutputReport, Report
from refold.profiling.fields import FieldProfile
from refold.profiling.values import Shown

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_TOP_VALUES = 5


def page(report: Report, outputs: Sequence[tuple[OutputReport, Sequence[FieldProfile]]]) -> str:
    """It is built as a tree, so that names and values can only ever be text."""
    root = Element("html", lang="en")
    head = _add(root, "head")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": _POLICY})
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    _add(head, "title", f"{report.pipeline}: data profile")
    _add(head, "style", files("refold.runs").joinpath("data_profile.css").read_text())
    body = _add(root, "body")
    _add(body, "h1", report.pipeline)
    counts = (f"{getattr(report, name):,} {name}" for name in ("read", "written", "filtered", "rejected"))
    _add(body, "p", f"{' · '.join(counts)} · ≈ marks an estimate, and ≥ a lower bound", "note")
    for output, fields in outputs:
        _add(body, "h2", output.files[0] if len(output.files) == 1 else output.flow)
        _add(body, "p", f"Records: {output.records:,} · Fields: {len(fields):,}", "note")
        cards = _add(body, "div", style="cards")
        for field in fields:
            _card(_add(cards, "section"), field)
    return "<!doctype html>\n" + tostring(root, "unicode", method="html")


def _card(card: Element, field: FieldProfile) -> None:
    _add(card, "h3", field.path)
    _add(card, "p", field.type, "note")
    share = field.nulls / field.count if field.count else 0
    _add(_add(card, "div", style="filled"), "i").set("style", f"width:{1 - share:.1%}")
    measure = " length" if field.type.startswith(("array", "map")) else ""
    figures = {
        "values": f"{field.count - field.nulls:,}",
        "nulls": f"{field.nulls:,} ({share:.1%})" if field.nulls else "0",
        "NaN or infinite": field.not_finite and f"{field.not_finite:,}",
        "distinct": not measure and field.distinct and "≈ " * bool(field.estimated) + f"{field.distinct:,}",
        f"min{measure}": field.min is not None and _text(field.min),
        f"max{measure}": field.max is not None and _text(field.max),
    }
    listing = _add(card, "dl")
    for name, figure in figures.items():
        if figure:
            _add(listing, "dt", name)
            _add(listing, "dd", figure)
    if len(field.histogram) > 1:
        _histogram(card, field)
    if field.top and field.top[0].count > 1:
        _add(card, "h4", f"Most frequent{measure}")
        _top_values(_add(card, "table"), field)


def _histogram(card: Element, field: FieldProfile) -> None:
    _add(card, "h4", "Distribution" + " ≈ from a sample" * bool(field.estimated))
    bars, tallest = _add(card, "div", style="histogram"), max(each.count for each in field.histogram)
    for each in field.histogram:
        title = f"from {_text(each.start)}: {each.count:,}"
        SubElement(bars, "i", title=title, style=f"height:{each.count / tallest:.1%}")


def _top_values(table: Element, field: FieldProfile) -> None:
    for each in field.top[:_TOP_VALUES]:
        row = _add(table, "tr")
        _add(row, "td", _text(each.value)).set("style", f"--share:{each.count / field.top[0].count:.1%}")
        _add(row, "td", "≥ " * bool(field.estimated) + f"{each.count:,}")


def _text(value: Shown) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value) or '""'


def _add(parent: Element, tag: str, text: str | None = None, style: str | None = None) -> Element:
    element = SubElement(parent, tag, {"class": style} if style else {})
    element.text = text
    return element
