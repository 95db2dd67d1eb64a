"""List the string literals of a file, each with its selector and its place in the source."""

import ast
import inspect
import json
import re
import textwrap
import tomllib
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from io import StringIO
from itertools import accumulate
from typing import Any, NamedTuple

import yaml

# A comment or a string of TOML, whose strings include JSON's.
QUOTED = re.compile(
    r'''#[^\n]*|("""(?:\\.|[^\\])*?"{3,5}|"(?:\\.|[^"\\])*"|''' r"""'''.*?'{3,5}|'[^']*')""", re.S
)
ANCHOR_OR_TAG = re.compile(r"\A(?:[&!]\S*\s+)*")
DEDENTING = {"dedent": textwrap.dedent, "cleandoc": inspect.cleandoc}


class Literal(NamedTuple):
    text: str
    spans: list[tuple[int, int]]  # where it stands; in JSON and TOML, where any equal text does
    fields: list[str] | None = None  # an f-string's placeholders


Found = Iterator[tuple[str, Literal]]


def _child(name: str, key: object) -> str:
    return f"{name}[{key}]" if isinstance(key, int) else f"{name}.{key}".removeprefix(".")


def _in_data(source: str, loads: Callable[[str], Any], decode: Callable[[str], str]) -> Found:
    def walk(value: Any, name: str) -> Found:
        if isinstance(value, str):
            yield name, Literal(value, spans[value])
        elif isinstance(value, dict | list):
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                yield from walk(item, _child(name, key))

    data, spans = loads(source), defaultdict(list)
    for match in QUOTED.finditer(source):
        if match[1]:
            spans[decode(match[1])].append(match.span())
    return walk(data, "")


def _toml_string(quoted: str) -> str:
    return str(tomllib.loads(f"x={quoted}")["x"])


def _in_yaml(source: str) -> Found:
    seen: set[yaml.Node] = set()  # an alias is its anchor's node again

    def walk(node: yaml.Node, name: str) -> Found:
        if node in seen:
            return
        seen.add(node)
        if isinstance(node, yaml.MappingNode):
            for key, item in node.value:
                yield from walk(item, _child(name, key.value))
        elif isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                yield from walk(item, _child(name, index))
        elif node.tag.endswith(":str"):
            written = source[node.start_mark.index : node.end_mark.index].rstrip()
            end = node.start_mark.index + len(written)
            yield name, Literal(node.value, [(end - len(ANCHOR_OR_TAG.sub("", written)), end)])

    for document in yaml.compose_all(source, yaml.SafeLoader):
        yield from walk(document, "")


def _in_python(source: str) -> Found:
    lines = StringIO(source, newline="").readlines()
    starts = [0, *accumulate(map(len, lines))]

    def offset(line: Any, column: Any) -> int:  # ast counts a line's bytes
        return int(starts[line - 1] + len(lines[line - 1].encode()[:column].decode()))

    with warnings.catch_warnings(action="ignore"):  # of the file's own invalid escapes
        tree = ast.parse(source)
    for name, node, clean in _strings(tree, "", str):
        span = offset(node.lineno, node.col_offset), offset(node.end_lineno, node.end_col_offset)
        if isinstance(node, ast.JoinedStr):
            fields = [_template(v) for v in node.values if isinstance(v, ast.FormattedValue)]
            yield name, Literal(clean(_template(node)), [span], fields)
        else:
            yield name, Literal(clean(_constant(node) or ""), [span])


def _strings(
    node: ast.AST, name: str, clean: Callable[[str], str]
) -> Iterator[tuple[str, ast.expr, Callable[[str], str]]]:
    """Each string under the node that has a name, with what the program does to its indentation."""
    inner: list[tuple[str, ast.AST]]
    match node:
        case ast.expr() if isinstance(node, ast.JoinedStr) or _constant(node) is not None:
            if name:
                yield name, node, clean
            return
        case ast.Expr(value=ast.Constant(value=str())):
            inner, clean = [(_child(name, "__doc__"), node.value)], inspect.cleandoc
        case ast.Assign([target, *_], value) | ast.AnnAssign(target, _, ast.expr() as value):
            inner = [(_child(name, ast.unparse(target)), value)]
        case ast.ClassDef() | ast.FunctionDef() | ast.AsyncFunctionDef():
            inner = [(_child(name, node.name), child) for child in ast.iter_child_nodes(node)]
        case ast.arguments():
            named = reversed([*node.posonlyargs, *node.args]), reversed(node.defaults)
            pairs = *zip(*named, strict=False), *zip(node.kwonlyargs, node.kw_defaults, strict=True)
            inner = [(_child(name, one.arg), default) for one, default in pairs if default]
        case ast.Dict(keys, values):
            labels = (ast.unparse(key).strip("'") if key else "**" for key in keys)
            inner = [(_child(name, label), v) for label, v in zip(labels, values, strict=True)]
        case ast.List(items) | ast.Tuple(items):
            inner = [(_child(name, index), item) for index, item in enumerate(items)]
        case ast.keyword(str(keyword), value):
            inner = [(_child(name, keyword), value)]
        case ast.Attribute(attr="join"):  # the string before it only separates
            return
        case ast.Subscript(value) | ast.Compare(value):  # a key or a test holds no prompt
            inner = [(name, value)]
        case _:
            inner = [(name, child) for child in ast.iter_child_nodes(node)]
    if isinstance(node, ast.Call):
        clean = DEDENTING.get(getattr(node.func, "attr", getattr(node.func, "id", "")), clean)
    for child_name, child in inner:
        yield from _strings(child, child_name, clean)


def _constant(node: ast.AST) -> str | None:
    """The text of a plain string, or of several that + joins."""
    match node:
        case ast.Constant(value=str(text)):
            return text
        case ast.BinOp(left, ast.Add(), right) if left.col_offset == node.col_offset:  # no bracket
            first, second = _constant(left), _constant(right)
            if (
                first is not None
                and second is not None
                and right.end_col_offset == node.end_col_offset
            ):
                return first + second
    return None


def _template(node: ast.expr) -> str:
    """An f-string as its author writes it, without quotes or backslash escapes."""
    if isinstance(node, ast.JoinedStr):
        return "".join(map(_template, node.values))
    if isinstance(node, ast.FormattedValue):
        conversion = f"!{chr(node.conversion)}" if node.conversion > 0 else ""
        spec = f":{_template(node.format_spec)}" if node.format_spec else ""
        return f"{{{ast.unparse(node.value)}{conversion}{spec}}}"
    return str(ast.literal_eval(node)).replace("{", "{{").replace("}", "}}")


FINDERS: dict[str, Callable[[str], Found]] = {
    ".py": _in_python,
    ".yaml": _in_yaml,
    ".yml": _in_yaml,
    ".json": lambda source: _in_data(source, json.loads, json.loads),
    ".toml": lambda source: _in_data(source, tomllib.loads, _toml_string),
}
