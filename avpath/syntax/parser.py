"""From text to the syntax tree."""

import os
import re
from functools import cache, lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import lark
from msgspec import Struct
from msgspec.structs import replace

from avpath.errors import PathSyntaxError
from avpath.syntax import messages, tree
from avpath.syntax.limits import MAX_LENGTH, MAX_NESTING, number, too_deep
from avpath.user_folders import user_folder

KEYWORDS = {"true": True, "false": False, "null": None}


def split_call(text: str) -> tuple[str, list[tuple[str, int]]] | None:
    """If the whole expression is one call: its name, and each argument's text and offset."""
    call = parse(text)
    if not isinstance(call, tree.Call):
        return None
    return call.name, [(text[start:end], start) for start, end in call.spans]


def parsed(expression: str | tree.Node) -> tuple[tree.Node, str]:
    """The tree and its text. A tree that was built has its texts inside."""
    return (parse(expression), expression) if isinstance(expression, str) else (expression, "")


@lru_cache(maxsize=1024)
def parse(text: str, starts_with_field: bool = False) -> tree.Node:
    """With `starts_with_field`, the word at the start of `text` gets an implied dot."""
    if len(text) > MAX_LENGTH:
        raise PathSyntaxError(f"the path has {len(text):,} characters; the limit is {MAX_LENGTH:,}")
    if broken := re.search("[\ud800-\udfff]", text):
        shown = text.encode(errors="replace").decode()
        raise PathSyntaxError("this is not a Unicode character", shown, broken.start())
    if tree.is_jsonpath(text):
        from avpath.syntax import jsonpath

        node: tree.Node = jsonpath.parse(text)
    else:
        node = _parse_avpath(text, starts_with_field)
    _check_nesting(node, text)
    return node


def _parse_avpath(text: str, starts_with_field: bool) -> tree.Node:
    parser = _parser().parse_interactive()
    try:
        for count, token in enumerate(_parser().lex(text)):
            implied = starts_with_field and count == 0
            parser.feed_token(token.update("DOT", "." + token) if implied else token)
        parsed = parser.feed_token(lark.Token("$END", ""))
    except lark.UnexpectedInput as error:
        if isinstance(error, lark.UnexpectedToken) and error.token.type == "$END":
            raise messages.unfinished(text) from None
        raise messages.unexpected(text, error.pos_in_stream or 0) from None
    try:
        node: tree.Node = _Builder(text).transform(parsed)
    except lark.exceptions.VisitError as error:
        raise error.orig_exc from None
    return node


@cache
def _parser() -> lark.Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    return lark.Lark(grammar, start="any", parser="lalr", lexer="basic", cache=_cache_file())


def _cache_file() -> str | bool:
    """Where lark keeps its tables. They are a pickle, so the folder must be this user's alone."""
    try:
        folder = user_folder("XDG_CACHE_HOME", ".cache") / "avpath"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.lstat()
    except OSError:
        return False
    is_private = os.name == "nt" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)
    return is_private and str(folder / "grammar.pickle")


def _check_nesting(root: tree.Node, text: str) -> None:
    pending = [(root, 0)]
    while pending:
        node, depth = pending.pop()
        if depth > MAX_NESTING:
            raise too_deep(text, node.position)
        for child in tree.children(node):
            # An index may count everything that the steps before it found, so it nests them.
            depth += isinstance(child, tree.Index | tree.Slice)
            pending.append((child, depth + 1))


def _unquote(quoted: str) -> str:
    return re.sub(r"""\\(["'\\])""", r"\1", quoted[1:-1])


def _at(token: lark.Token) -> int:
    return token.start_pos or 0


class _Round(Struct, frozen=True):
    """Round brackets, whose meaning depends on whether they start a path."""

    position: int
    choices: list[tree.Node]


@lark.v_args(inline=True)
class _Builder(lark.visitors.Transformer_NonRecursive[lark.Token, Any]):
    """One method for each rule of the grammar."""

    def __init__(self, text: str) -> None:
        super().__init__(visit_tokens=False)
        self.text = text

    def any(self, *parts: Any) -> tree.Node:
        return tree.Logic(_at(parts[1]), str(parts[1]), parts[::2])

    all = any

    def comparison(self, *parts: Any) -> Any:
        return self._binary(tree.Comparison, *parts) if len(parts) > 1 else parts[0]

    def arithmetic(self, *parts: Any) -> Any:
        return self._binary(tree.Arithmetic, *parts) if len(parts) > 1 else parts[0]

    def _binary(
        self, kind: type[tree.Binary], left: tree.Node, sign: lark.Token, right: tree.Node
    ) -> tree.Node:
        return kind(_at(sign), str(sign), left, right)

    def unary(self, sign: lark.Token, operand: tree.Node) -> tree.Node:
        if sign == "+":
            raise messages.unexpected(self.text, _at(sign))
        return tree.Unary(_at(sign), str(sign), operand)

    def literal(self, token: lark.Token) -> tree.Node:
        if token.type == "STRING":
            return tree.Literal(_at(token), _unquote(token))
        if token.type == "NUMBER":
            return tree.Literal(_at(token), number(token, self.text, _at(token)))
        if token not in KEYWORDS:
            raise messages.bare_word(self.text, _at(token), str(token))
        return tree.Literal(_at(token), KEYWORDS[token])

    def call(self, name: lark.Token, *parts: Any) -> tree.Node:
        marks = [_at(part) for part in parts if isinstance(part, lark.Token)]
        arguments = tuple(part for part in parts if isinstance(part, tree.Node))
        spans = []
        for before, after in pairwise(marks[: len(arguments) + 1]):
            written = self.text[before + 1 : after]
            spans.append((after - len(written.lstrip()), before + 1 + len(written.rstrip())))
        return tree.Call(_at(name), str(name), arguments, tuple(spans), marks[-1] + 1)

    def naming(self, name: lark.Token, body: tree.Node) -> tree.Node:
        return tree.Naming(_at(name), name[1:], body)

    def pattern(self, quoted: lark.Token) -> tree.Node:
        import pyarrow as pa
        import pyarrow.compute as pc

        written = _unquote(quoted)
        anchored = rf"\A(?:{written})\z"
        try:
            for regex in (written, anchored):
                pc.match_substring_regex("", regex)
        except pa.ArrowInvalid as error:
            cause = str(error).removeprefix("Invalid regular expression: ")
            raise PathSyntaxError(f"invalid regex: {cause}", self.text, _at(quoted)) from None
        return tree.Pattern(_at(quoted), anchored, written)

    def round(self, bracket: lark.Token, *parts: Any) -> _Round:
        return _Round(_at(bracket), list(parts[:-1]))

    def curly(self, bracket: lark.Token, condition: tree.Node) -> tree.Node:
        return tree.Predicate(_at(bracket), condition)

    def square(self, bracket: lark.Token, *parts: Any) -> tree.Node:
        if parts == ("*",):
            return tree.Slice(_at(bracket))
        if len(parts) == 1 and isinstance(parts[0], lark.Token):
            raise PathSyntaxError(
                f"unexpected '{parts[0]}'", self.text, _at(parts[0]), "[*] takes everything"
            )
        if len(parts) == 1:
            return tree.Index(_at(bracket), self._bound(parts[0]))
        start, end = (None if part == ":" else self._bound(part) for part in (parts[0], parts[-1]))
        return tree.Slice(_at(bracket), start, end)

    def _bound(self, node: tree.Node) -> tree.Node:
        digits = node.operand if isinstance(node, tree.Unary) and node.operator == "-" else node
        value = digits.value if isinstance(digits, tree.Literal) else None
        if type(value) is int or isinstance(node, tree.Parameter | tree.Call):
            return node
        hint = None
        if isinstance(value, str):
            hint = f'a key goes in round brackets: ("{value}")'
        elif isinstance(digits, tree.Path):
            hint = "for a key or position that a field holds, write get(.object, .key)"
        elif not isinstance(digits, tree.Literal):
            hint = "a filter goes in braces: .books{.price < 10}"
        raise PathSyntaxError("a position is a whole number or a $name", self.text, node.position, hint)

    def path(self, head: Any, *rest: Any) -> tree.Node:
        start = self._head(head)
        steps = list(start.steps) if isinstance(start, tree.Path) else []
        for part in rest:
            if part == "?":
                steps[-1:] = [self._optional(steps, part)]
            else:
                steps += self._steps(part)
        if isinstance(start, tree.Path):
            return tree.Path(start.position, tuple(steps), start.start)
        return tree.Path(start.position, tuple(steps), start) if steps else start

    def _optional(self, steps: list[tree.Node], mark: lark.Token) -> tree.Node:
        match steps[-1:]:
            case [tree.Name(is_optional=False) | tree.Descent(name=str(), is_optional=False) as step]:
                return replace(step, is_optional=True)
        raise messages.unexpected(self.text, _at(mark))

    def _head(self, head: tree.Node | lark.Token | _Round) -> tree.Node:
        if isinstance(head, tree.Node):
            return head
        if isinstance(head, _Round):
            if len(head.choices) == 1 and not isinstance(head.choices[0], tree.Pattern):
                return head.choices[0]
            return tree.Path(head.position, self._group(head))
        if head.type == "PARAMETER":
            return tree.Parameter(_at(head), head[1:])
        return tree.Path(_at(head), (tree.Root(_at(head)),) if head == "^" else self._steps(head))

    def _steps(self, part: tree.Node | lark.Token | _Round) -> tuple[tree.Node, ...]:
        if isinstance(part, tree.Node):
            return (part,)
        if isinstance(part, _Round):
            return self._keys(part) or self._group(part)
        name = part.lstrip(".")
        key = _unquote(name) if name.startswith(('"', "'")) else name
        if part.startswith(".."):
            return (tree.Descent(_at(part), None if name == "*" else key),)
        if name == "*":
            return (tree.Wildcard(_at(part)),)
        return (tree.Name(_at(part), key),) if name else ()

    def _keys(self, brackets: _Round) -> tuple[tree.Node, ...]:
        """Empty unless the brackets hold only keys."""
        keys: list[tree.Name | tree.Pattern] = []
        for choice in brackets.choices:
            if isinstance(choice, tree.Pattern):
                keys.append(choice)
            elif isinstance(choice, tree.Literal) and isinstance(choice.value, str):
                keys.append(tree.Name(choice.position, choice.value, is_key=True))
            else:
                return ()
        is_lookup = len(keys) == 1 and isinstance(keys[0], tree.Name)
        return (keys[0] if is_lookup else tree.Keys(brackets.position, tuple(keys)),)

    def _group(self, brackets: _Round) -> tuple[tree.Node, ...]:
        paths = []
        for choice in brackets.choices:
            if not isinstance(choice, tree.Path) or choice.start:
                hint = 'write paths, like (.a | .b), or quoted keys after a path, like .m("a" | "b")'
                raise PathSyntaxError("a path is expected here", self.text, choice.position, hint)
            paths.append(choice)
        return paths[0].steps if len(paths) == 1 else (tree.Group(brackets.position, tuple(paths)),)
