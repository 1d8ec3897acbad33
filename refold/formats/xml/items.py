"""Many elements and texts at once. Each loop over them is a `map` of a function in C."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import chain, repeat
from operator import attrgetter, is_, itemgetter
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from numpy.typing import NDArray

from refold.formats.xml.elements import GAP

TEXT = "#text"
_NIL = f"http://www.w3.org/2001/XMLSchema-instance{GAP}nil"
_BARE = Element("")  # stands for an item that is only text, or absent


class Items:
    """Elements, attributes' values and texts. The text of an absent one is null."""

    def __init__(self, elements: NDArray[Any], texts: pa.Array) -> None:
        self._elements, self.texts = elements, texts

    @classmethod
    def of(cls, elements: Iterable[Element]) -> "Items":
        held = np.fromiter(elements, object)
        return cls(held, _texts(map(attrgetter("text"), held)).fill_null(""))

    @classmethod
    def of_texts(cls, texts: pa.Array) -> "Items":
        return cls(np.fromiter(repeat(_BARE, len(texts)), object), texts)

    def __len__(self) -> int:
        return len(self._elements)

    @property
    def is_present(self) -> NDArray[np.bool_]:
        return _mask(self.texts.is_valid())

    @cached_property
    def is_plain(self) -> NDArray[np.bool_]:
        """Whether each has nothing but text."""
        is_plain: NDArray[np.bool_] = self._sizes == 0
        is_plain[self._attributes.rows[~self._attributes.is_nil]] = False
        return is_plain

    def take(self, rows: NDArray[np.intp]) -> "Items":
        return Items(self._elements[rows], self.texts.take(rows))

    def spread(self, rows: NDArray[np.intp], count: int) -> "Items":
        """These at `rows`, among absent ones."""
        if np.array_equal(rows, np.arange(count)):
            return self
        places = np.full(count, len(self))
        places[rows] = np.arange(len(self))
        return _joined([self, Items.of_texts(pa.nulls(1, pa.string()))]).take(places)

    def parts(self, name_of: Callable[[str], str]) -> dict[str, "Parts"]:
        """Their attributes, children and texts by name, in the order in which the names first come."""
        kinds = [self._attribute_parts(), self._child_parts(), self._text_parts()]
        rows, items = (
            np.concatenate([each.rows for _, each in kinds]),
            _joined([each.items for _, each in kinds]),
        )
        order = np.argsort(rows, kind="stable")
        keys = pa.concat_arrays([keys for keys, _ in kinds]).take(order).dictionary_encode()
        names = _texts(map(name_of, keys.dictionary.to_pylist())).dictionary_encode()
        codes = names.indices.to_numpy()[keys.indices.to_numpy()]
        groups = np.split(order[np.argsort(codes, kind="stable")], np.bincount(codes).cumsum())
        pairs = zip(names.dictionary.to_pylist(), groups, strict=False)
        return {name: Parts(rows[group], items.take(group)) for name, group in pairs}

    @cached_property
    def _sizes(self) -> NDArray[np.intp]:
        return np.fromiter(map(len, self._elements), np.intp, len(self))

    @cached_property
    def _attributes(self) -> "_Attributes":
        counts = np.fromiter(map(len, map(Element.keys, self._elements)), np.intp, len(self))
        pairs = list(chain.from_iterable(map(Element.items, self._elements[counts > 0])))
        keys, values = (_texts(map(itemgetter(side), pairs)) for side in (0, 1))
        return _Attributes(_rows(counts), keys, values, _mask(pc.starts_with(keys, _NIL)))

    def _attribute_parts(self) -> tuple[pa.Array, "Parts"]:
        found, kept = self._attributes, ~self._attributes.is_nil
        keys = pc.binary_replace_slice(found.keys.filter(kept), 0, 0, "@")
        return keys, Parts(found.rows[kept], Items.of_texts(found.values.filter(kept)))

    @cached_property
    def _children(self) -> "Parts":
        return Parts(_rows(self._sizes), Items.of(chain.from_iterable(self._elements[self._sizes > 0])))

    def _child_parts(self) -> tuple[pa.Array, "Parts"]:
        rows, children = self._children.rows, self._children.items
        return _texts(map(attrgetter("tag"), children._elements)), Parts(rows, children._without_nils())

    def _without_nils(self) -> "Items":
        rows, values, is_nil = self._attributes.rows, self._attributes.values, self._attributes.is_nil
        if not is_nil.any():
            return self
        is_empty = (np.bincount(rows, minlength=len(self)) == 1) & (self._sizes == 0)
        is_empty &= _mask(pc.equal(self.texts, ""))
        nils = rows[is_nil & is_empty[rows] & _mask(pc.is_in(values, pa.array(["true", "1"])))]
        kept = np.delete(np.arange(len(self)), nils)
        return self.take(kept).spread(kept, len(self))

    def _text_parts(self) -> tuple[pa.Array, "Parts"]:
        is_bare = np.fromiter(map(is_, self._elements, repeat(_BARE)), bool, len(self))
        has_text = _is_filled(self.texts) | (is_bare & _mask(pc.not_equal(self.texts, "")))
        parents, children = self._children.rows, self._children.items
        has_text[parents[_is_filled(_texts(map(attrgetter("tail"), children._elements)))]] = True
        is_prose = has_text & (self._sizes > 0)  # prose with markup stays whole
        prose = _texts(map("".join, map(Element.itertext, self._elements[is_prose])))
        texts = pc.replace_with_mask(self.texts, pa.array(is_prose), prose).filter(has_text)
        return pa.repeat(TEXT, len(texts)), Parts(np.flatnonzero(has_text), Items.of_texts(texts))


class Parts(Struct, frozen=True):
    """Items, with the ascending rows of those that they belong to."""

    rows: NDArray[np.intp]
    items: Items


class _Attributes(Struct, frozen=True):
    rows: NDArray[np.intp]
    keys: pa.Array
    values: pa.Array
    is_nil: NDArray[np.bool_]


def _texts(texts: Iterable[str | None]) -> pa.Array:
    return pa.array(list(texts), pa.string())


def _mask(flags: pa.Array) -> NDArray[np.bool_]:
    return np.asarray(flags.fill_null(False))


def _is_filled(texts: pa.Array) -> NDArray[np.bool_]:
    return _mask(pc.not_equal(pc.utf8_trim_whitespace(texts), ""))


def _rows(counts: NDArray[np.intp]) -> NDArray[np.intp]:
    return np.repeat(np.arange(len(counts)), counts)


def _joined(several: Sequence[Items]) -> Items:
    elements = np.concatenate([each._elements for each in several])
    return Items(elements, pa.concat_arrays([each.texts for each in several]))


NO_PARTS = Parts(np.arange(0), Items.of(()))
