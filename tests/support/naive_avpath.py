"""avpath on one Python record at a time, written to be obviously right. It assumes a path that compiles."""

import math
import operator
import re
from decimal import Decimal
from typing import Any, NamedTuple

import pyarrow as pa

from avpath import types
from avpath.arrow.numbers import is_number
from avpath.syntax import parser, tree
from avpath.unification.unify import unify

# Stands for every value of a type. Such items go through each step beside the real ones, and tell the types.
ANY = object()
LONE = object()
NULL = pa.field("", pa.null())
OPERATORS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_key = operator.itemgetter(0)
TEXT_OPERATORS = {"^": str.startswith, "$": str.endswith, "*": operator.contains}


class UnanswerableError(Exception):
    """A bad record: a word was ordered against a number, or a number such as 2 compared with true."""


class Item(NamedTuple):
    field: pa.Field
    value: Any  # as `to_pylist` gives it: a union has its tag, and a map is a list of pairs
    at: tuple | None = None  # the keys that lead to it in the bare record; None if it is absent
    is_lone: bool = False  # whether it stands for the one element of an array
    names: tuple = ()  # on the record: the named items and positions that hold here, as pairs

    def below(self, field, key, value):
        return Item(field, value, None if self.at is None else (*self.at, key))


def evaluate(text, record, schema):
    root = Item(types.root_field(schema), record, ())
    return value_of(parser.parse(text), root, root)


def value_of(node, subject, root):
    if isinstance(node, tree.Call) and node.name != "position":
        return for_each(node, subject, root)
    items, many = select(node, subject, root)
    return [bare(item) for item in real(items)] if many else bare(real(items)[0])


def for_each(call, subject, root):
    """`map` and its kin, with one key."""
    source, argument, *direction = call.arguments
    name, body = (argument.name, argument.body) if isinstance(argument, tree.Naming) else ("", argument)
    items, many = select(source, subject, root)
    is_null_array = not many and real(items)[0].value is None
    if not many and types.is_record(
        real(items)[0].field
    ):  # a lone object, which is none if it has only nulls
        items = [item for item in real(items) if any(member.value is not None for _, member in entries(item))]
    else:
        items = real(items) if many else members(real(items)[0])
    pairs = []
    for at, item in enumerate(items):
        inner = root._replace(names=(*root.names, (name, item), ("#", at), ("#" + name, at)))
        pairs.append(((holds if call.name in ("any", "all") else value_of)(body, item, inner), bare(item)))
    keys = [key for key, _ in pairs]
    if call.name in ("any", "all"):
        return (any if call.name == "any" else all)(keys)
    keyed_pairs = [pair for pair in pairs if pair[0] is not None]
    if call.name in ("min_by", "max_by"):
        return (min if call.name == "min_by" else max)(keyed_pairs, key=_key, default=(None, None))[1]
    if is_null_array:
        return None
    if call.name == "map":
        return keys
    if call.name == "sort_by":
        ordered = sorted(keyed_pairs, key=_key, reverse=bool(direction))
        return [item for _, item in ordered] + [item for key, item in pairs if key is None]
    firsts = [key for at, key in enumerate(keys) if key not in keys[:at]]
    groups = [{"key": key, "items": [item for own, item in pairs if own == key]} for key in firsts]
    return groups if call.name == "group_by" else [group["items"][0] for group in groups]


def find(text, record, schema):
    root = Item(types.root_field(schema), record, ())
    items, many = select(parser.parse(text), root, root)
    return real(items), many


def bare(item):
    if item.value is None:
        return None
    if types.is_union(item.field):
        return bare(own_branch(item)[0])
    if types.is_array(item.field):
        return [bare(member) for member in members(item)]
    if types.is_map(item.field) or types.is_record(item.field):
        return {key: bare(member) for key, member in entries(item)}
    return item.value


def real(items):
    return [item for item in items if item.value is not ANY]


def witnesses(items):
    return [item for item in items if item.value is ANY]


def is_null(field):
    return pa.types.is_null(field.type)


def members(item):
    if is_null(item.field):
        return witnesses([item])
    if types.is_map(item.field):
        return [member for _, member in entries(item)]
    field = types.member(item.field)
    if item.value is ANY:
        return [Item(field, ANY)]
    return [item.below(field, index, value) for index, value in enumerate(item.value or [])]


def entries(item):
    if types.is_record(item.field):
        if item.value is None or item.value is ANY:
            return [(child.name, Item(child, item.value)) for child in item.field.type]
        return [(c.name, item.below(c, c.name, item.value[c.name])) for c in item.field.type]
    if item.value is ANY:
        return [(ANY, Item(NULL if is_null(item.field) else types.member(item.field), ANY))]
    return [(key, item.below(types.member(item.field), key, value)) for key, value in item.value or []]


def own_branch(item):
    options = types.branches(item.field)
    if item.value is ANY:
        return [Item(option, ANY) for option in options]
    option = options[item.value[types.UNION_TAG]]
    return [Item(option, item.value[option.name], item.at)]


def as_branch(item, wanted):
    """A union as its wanted branches; empty if it has none."""
    options = list(filter(wanted, types.branches(item.field))) if types.is_union(item.field) else []
    if not options:
        return []
    own = [] if item.value is None else [each for each in own_branch(item) if wanted(each.field)]
    return own or [Item(options[0], None)]


def kinds(field):
    """Those of the values that are left after opening arrays."""
    if types.is_union(field):
        return set().union(*map(kinds, types.branches(field)))
    if types.is_array(field):
        return kinds(types.member(field))
    if pa.types.is_nested(field.type):
        return {"object"}
    return {"number" if is_number(field.type) else str(field.type)}


def is_listed(option, union):
    arrays = filter(types.is_array, types.branches(union))
    return any(option == array or kinds(array) & (kinds(option) | {"null"}) for array in arrays)


def as_arrays(item):
    """The item as an array, once for each shape that it stands for; a lone item is left as it is."""
    if types.is_array(item.field):
        return [item]
    return as_branch(item, lambda option: is_listed(option, item.field))


def elements(array):
    if types.is_array(array.field) or is_null(array.field):
        return members(array)
    return [] if array.value is None else [array._replace(is_lone=True)]


def is_object_or_empty(field):
    options = types.branches(field) if types.is_union(field) else []
    arrays = list(filter(types.is_array, options))
    has_object = any(types.is_record(option) or types.is_map(option) for option in options)
    return has_object and bool(arrays) and all(is_null(types.member(array)) for array in arrays)


def is_opened(item):
    return bool(as_arrays(item)) and not is_object_or_empty(item.field)


def opened(item):
    if not is_opened(item):
        return [item]
    return [leaf for array in as_arrays(item) for member in elements(array) for leaf in opened(member)]


def has_field(field, name):
    if types.is_union(field):
        return any(has_field(option, name) for option in types.branches(field))
    return types.is_record(field) and name in field.type.names


def named(item, name):
    if types.is_union(item.field):
        holders = as_branch(item, lambda option: has_field(option, name)) or as_branch(item, types.is_map)
        return [found for holder in holders for found in named(holder, name)]
    if types.is_record(item.field) and not has_field(item.field, name):  # it is optional
        return [Item(NULL, ANY if item.value is ANY else None)]
    found = [member for key, member in entries(item) if key in (name, ANY)]
    return found or [Item(NULL if is_null(item.field) else types.member(item.field), None)]


def keyed(item, wanted):
    holders = as_branch(item, lambda option: types.is_record(option) or types.is_map(option)) or [item]
    return [member for holder in holders for key, member in entries(holder) if key is ANY or wanted(key)]


def is_scalar(field):
    options = types.branches(field) if types.is_union(field) else [field]
    return not any(pa.types.is_nested(option.type) for option in options)


def descend(item, name, is_top=True):
    if is_scalar(item.field):
        return [item] if name is None and not is_top else []
    if item.value is None:
        return []
    if types.is_union(item.field):
        options = [each._replace(is_lone=is_listed(each.field, item.field)) for each in own_branch(item)]
        return [found for option in options for found in descend(option, name, False)]
    is_record = types.is_record(item.field)
    is_object = name is not None and types.is_object(item.field)
    own = [member for key, member in entries(item) if key == name] if is_record else []
    own += [member for key, member in entries(item) if key in (name, ANY)] if is_object else []
    inner = [member for _, member in entries(item)] if is_record else members(item)
    return own + [found for member in inner for found in descend(member, name, False)]


def select(node, subject, root):
    if isinstance(node, tree.Parameter):
        return select(tree.Path(0, ()), dict(root.names)[node.name], root)
    if isinstance(node, tree.Path):
        start = select(node.start, subject, root)[0][0] if node.start else subject
        return follow(node.steps, ([start, Item(start.field, ANY)], False, None), root)[:2]
    if isinstance(node, tree.Literal):
        value = node.value
    elif isinstance(node, tree.Call) and node.name == "position":
        value = dict(root.names)["#" + "".join(item.name for item in node.arguments)]
    elif isinstance(node, tree.Arithmetic):
        left, right = (real(select(side, subject, root)[0])[0] for side in (node.left, node.right))
        value = calculate(node.operator, bare(left), bare(right))
    else:
        value = holds(node, subject, root)
    return [Item(NULL, value)], False


def follow(steps, state, root):
    for step in steps:
        items, many = take_step(step, *state, root)
        state = items if witnesses(items) else [*items, Item(NULL, ANY)], many, step
    return state


def take_step(step, items, many, after, root):
    if isinstance(step, tree.Root):
        return [root, Item(root.field, ANY)], False
    common = unify([item.field for item in witnesses(items)])
    if common is not None and not (isinstance(step, tree.Descent) and step.name):
        items = [null_as(item, common) if is_null(item.field) else item for item in items]
    leaves = [leaf for item in items for leaf in opened(item)]
    match step:
        case tree.Name(name=name):
            leaves = [leaf for leaf in leaves if common is not None or has_field(leaf.field, name)]
            return [found for leaf in leaves for found in named(leaf, name)], many or any(
                map(is_opened, items)
            )
        case tree.Wildcard():
            return [found for leaf in leaves for found in keyed(leaf, lambda _: True)], True
        case tree.Keys(keys=keys):
            regex = "|".join(key.written if isinstance(key, tree.Pattern) else key.name for key in keys)
            return [found for leaf in leaves for found in keyed(leaf, re.compile(regex).fullmatch)], True
        case tree.Descent(name=name):
            return [found for item in items for found in descend(item, name)], True
        case tree.Group(branches=paths):
            return [
                found for path in paths for found in follow(path.steps, (items, many, after), root)[0]
            ], True
        case tree.Predicate(condition=condition):
            if not isinstance(after, tree.Slice | tree.Predicate):
                items = [member for item in items for member in opened_once(item, looks_inside(condition))]
            kept = [item for item in real(items) if is_tested(item) and holds(condition, item, root)]
            return kept + witnesses(items), True
    return by_position(step, items, many, after)


def null_as(item, field):
    return Item(field, item.value, None if pa.types.is_nested(field.type) else item.at)


def looks_inside(node):
    if isinstance(node, tree.Path):
        return not node.start and bool(node.steps) and not isinstance(node.steps[0], tree.Root)
    return any(map(looks_inside, tree.children(node)))


def opened_once(item, null_is_array):
    if types.is_map(item.field) or (null_is_array and is_null(item.field)):
        return members(item)
    if is_object_or_empty(item.field) and (maps := as_branch(item, types.is_map)):
        return [member for each in maps for member in members(each)]
    return [member for array in as_arrays(item) for member in elements(array)] if as_arrays(item) else [item]


def is_tested(item):
    options = types.branches(item.field) if types.is_union(item.field) else [item.field]
    return item.value is not None or not all(pa.types.is_nested(option.type) for option in options)


def integer(node):
    return node and (-node.operand.value if isinstance(node, tree.Unary) else node.value)


def by_position(step, items, many, after):
    def pick(candidates, field):
        values = real(candidates)
        if isinstance(step, tree.Slice):
            return values[integer(step.start) : integer(step.end)] + witnesses(candidates)
        index = integer(step.index)
        return [values[index] if -len(values) <= index < len(values) else Item(field, None)]

    arrays = [
        [item] if is_null(item.field) or (types.is_record(item.field) and not many) else as_arrays(item)
        for item in items
    ]
    if isinstance(after, tree.Predicate) or not all(arrays):
        return pick(items, witnesses(items)[0].field) + witnesses(items), isinstance(step, tree.Slice)
    arrays = [array for own in arrays for array in own]
    found = [member for array in witnesses(arrays) for member in elements(array)]
    for array in real(arrays):
        found += pick(
            elements(array), types.member(array.field) if types.is_array(array.field) else array.field
        )
    return found, many or isinstance(step, tree.Slice)


def single_values(items):
    for item in real(items):
        if types.is_array(item.field):
            yield from single_values(members(item))
        elif types.is_union(item.field) and item.value is not None:
            yield from single_values(own_branch(item))
        elif types.is_union(item.field):
            is_array = all(is_listed(option, item.field) for option in types.branches(item.field))
            yield from [] if is_array else [Item(NULL, None)]
        else:
            yield item


def holds(node, subject, root):
    if isinstance(node, tree.Unary):
        return not holds(node.operand, subject, root)
    if isinstance(node, tree.Logic):
        return (all if node.operator == "&&" else any)(holds(each, subject, root) for each in node.operands)
    if not isinstance(node, tree.Comparison):
        values = [item.value for item in single_values(select(node, subject, root)[0])]
        if isinstance(node, tree.Path | tree.Parameter):
            return any(value is not None and value is not False for value in values)
        return any(values)
    sign, sides = node.operator, [select(side, subject, root)[0] for side in (node.left, node.right)]
    for literal, other in zip((node.left, node.right), reversed(sides), strict=True):
        if sign[0] in "=!" and isinstance(literal, tree.Literal) and literal.value is None:
            return any((item.value is None) == (sign[0] == "=") for item in real(other))
    lefts, rights = (
        [item.value for item in single_values(side) if not pa.types.is_nested(item.field.type)]
        for side in sides
    )
    side_kinds = [side_kind(side) - {"null"} for side in sides]
    for side, texts, others in ((node.left, lefts, rights), (node.right, rights, lefts)):
        has_word = any(isinstance(text, str) and math.isnan(number(text)) for text in texts)
        has_number = any(not isinstance(other, str | None) for other in others)
        if sign in OPERATORS and has_word and has_number and not isinstance(side, tree.Literal):
            raise UnanswerableError
        has_other_number = any(number(value) not in (0, 1) for value in texts if value is not None)
        are_plain = sorted(map(sorted, side_kinds)) == [["bool"], ["number"]]
        if sign in ("==", "!=") and are_plain and has_other_number and any(other is True for other in others):
            raise UnanswerableError
    return any(compare(sign, left, right) for left in lefts for right in rights)


def side_kind(items):
    if witnesses(items):
        return set().union(*(kinds(item.field) for item in witnesses(items)))
    return {
        "bool" if isinstance(item.value, bool) else "string" if isinstance(item.value, str) else "number"
        for item in items
    }


def compare(sign, left, right):
    if sign[0] == "!":
        return not compare("=" + sign[1:], left, right)
    if left is None or right is None:
        return sign[0] == "=" and left is right
    both_text = isinstance(left, str) and isinstance(right, str)
    if both_text and sign not in OPERATORS and len(sign) == 2:
        left, right = left.lower(), right.lower()
    if sign[0] in TEXT_OPERATORS:
        return both_text and TEXT_OPERATORS[sign[0]](left, right)
    if sign == "===" and any(isinstance(left, kind) != isinstance(right, kind) for kind in (str, bool)):
        return False
    if not both_text:
        left, right = number(left), number(right)
    return OPERATORS.get(sign, operator.eq)(left, right)


def number(value):
    return math.nan if isinstance(value, str) and not re.fullmatch(r"-?[0-9.]+", value) else float(value)


def calculate(sign, left, right):
    if left is None or right is None or (sign in "/%" and right == 0):
        return None
    operations = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
    left, right = (float(side) if isinstance(side, Decimal) else side for side in (left, right))
    return operations.get(sign, math.fmod)(left, right)
