"""CUDA C++ that a program holds in strings.

A client hands the compiler a temporary file, often with code of its own around the user's. `prepare` finds each line of
it in the user's files, and says so with `#line`. Lines are matched by their text, so that a string is found even after
it has been dedented, formatted or joined to others.
"""

from __future__ import annotations

import ast
import difflib
import functools
import hashlib
import os
import re
import sys
import tempfile
import tokenize
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from warpcheck import device, frames
from warpcheck.executable import builds

# So much of a string's code must be in a source for it to count as part of that.
LEAST_SHARE = 0.5
OPENING = re.compile(r"""\s*[rRbBfFuU]{0,2}('''|\"\"\"|'|")""")
CLOSING = re.compile(r"""(\\n)?('''|\"\"\"|'|")$""")
KERNEL = re.compile(r"__global__\s+(?:(?:void|static|inline|__launch_bounds__\s*\([^)]*\))\s+)*(\w+)\s*\(([^(){};]*)\)")
COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)


class Line(NamedTuple):
    """A line of code in one of the user's files."""

    file: str
    number: int
    indent: int
    code: str


# The lines of one string, or of one file of CUDA.
Passage = list[Line]


def prepare(source: str) -> str:
    """The same code, with the place of each line. The device also learns the names of its kernels' parameters."""
    describe_kernels(source)
    lines = source.replace("\r\n", "\n").split("\n")
    places = _places([_code(line) for line in lines])
    generated = _keep(source)
    marked = []
    for index, line in enumerate(lines):
        if index == 0 or not lines[index - 1].endswith("\\"):
            place = places.get(index)
            file, number = (place.file, place.number) if place else (generated, index + 1)
            escaped = file.replace("\\", "\\\\").replace('"', '\\"')
            marked.append(f'#line {number} "{escaped}"')
            line = " " * place.indent + line.lstrip() if place else line
        marked.append(line)
    return "\n".join(marked)


def describe_kernels(source: str) -> None:
    kernels = KERNEL.findall(COMMENT.sub(" ", source))
    signatures = {(name, _parameter_names(parameters)) for name, parameters in kernels}
    overloads = Counter(name for name, _ in signatures)
    for name, parameters in signatures:
        device.describe_kernel(name, "cuda", parameters if overloads[name] == 1 else ())


def _parameter_names(parameters: str) -> tuple[str, ...]:
    """Empty where the preprocessor has a say."""
    while (shorter := re.sub(r"<[^<>]*>|\[[^\[\]]*\]", " ", parameters)) != parameters:
        parameters = shorter
    words = [re.findall(r"\w+", parameter.partition("=")[0]) for parameter in parameters.split(",")]
    if "#" in parameters or "..." in parameters or any(len(parameter) < 2 for parameter in words):
        return ()
    # CuPy puts this before the arrays of an `ElementwiseKernel`.
    return tuple(parameter[-1].removeprefix("_raw_") for parameter in words)


def _code(line: str) -> str:
    """What is compared. Format strings double their braces, and CuPy ends an operation with a semicolon."""
    return line.strip().rstrip(";").replace("{{", "{").replace("}}", "}")


def _places(codes: list[str]) -> dict[int, Line]:
    """Where the lines with these indices were written. Of strings that are much alike, the closest wins."""
    present = set(codes)
    ranked = []
    for passage in (passage for file in _files() for passage in _passages(file)):
        telling = [line.code for line in passage if len(line.code) > 4]
        found = sum(code in present for code in telling)
        if found and found >= LEAST_SHARE * len(telling):
            ranked.append((2 * found - len(telling), passage))
    places: dict[int, Line] = {}
    for _, passage in sorted(ranked, key=lambda pair: -pair[0]):
        aligned = dict(_align(passage, codes))
        # One that mostly repeats a better one is its twin, and no further part of the source.
        if 2 * len(aligned.keys() & places.keys()) < len(aligned):
            places = aligned | places
    return places


def _align(passage: Passage, codes: list[str]) -> Iterator[tuple[int, Line]]:
    matcher = difflib.SequenceMatcher(None, [line.code for line in passage], codes, autojunk=False)
    for tag, start, end, source_start, source_end in matcher.get_opcodes():
        # Lines that differ between lines that match have had values put into them.
        if tag == "equal" or (tag == "replace" and end - start == source_end - source_start):
            yield from zip(range(source_start, source_end), passage[start:end])


def _files() -> list[str]:
    """Those on the stack come first. A library that the user has installed counts only if it is there."""
    callers = [file for file, _, _ in frames.current()]
    loaded = (vars(module).get("__file__") for module in list(sys.modules.values()) if type(module) is type(sys))
    own = [file for file in loaded if isinstance(file, str) and not frames.package_of(file) and frames.is_users(file)]
    beside = [file for caller in callers for file in _cuda_files(os.path.dirname(caller))]
    return list(dict.fromkeys(callers + [file for file in own if file.endswith(".py")] + beside))


@functools.cache
def _cuda_files(folder: str) -> list[str]:
    """Programs often read their kernels from files beside them."""
    return sorted(
        str(path) for pattern in ("*.cu", "*.cuh", "*/*.cu", "*/*.cuh") for path in Path(folder).glob(pattern)
    )


@functools.cache
def _passages(file: str) -> list[Passage]:
    try:
        if not file.endswith(".py"):
            lines = Path(file).read_text("utf-8-sig", errors="replace").split("\n")
            return [[_line(file, number, 0, line) for number, line in enumerate(lines, 1)]]
        with tokenize.open(file) as reader, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            text = reader.read()
            tree = ast.parse(text)
    except (OSError, SyntaxError, ValueError):
        return []
    lines = text.split("\n")
    return [_passage(file, lines, node) for node in _strings(tree)]


def _strings(tree: ast.AST) -> Iterator[ast.expr]:
    pending = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Constant) and isinstance(node.value, (str, bytes))):
            yield node
        else:
            pending.extend(reversed(list(ast.iter_child_nodes(node))))


def _passage(file: str, lines: list[str], string: ast.expr) -> Passage:
    """Each line less the quotes around it, which the lines of a string written in parts have too."""
    passage = []
    for number in range(string.lineno, (string.end_lineno or string.lineno) + 1):
        start = string.col_offset if number == string.lineno else 0
        end = string.end_col_offset if number == string.end_lineno else None
        text = lines[number - 1].encode()[start:end].decode()
        if opening := OPENING.match(text):
            start, text = start + opening.end(), text[opening.end() :]
        passage.append(_line(file, number, start, CLOSING.sub("", text.rstrip())))
    return passage


def _line(file: str, number: int, start: int, text: str) -> Line:
    return Line(os.path.abspath(file), number, start + len(text) - len(text.lstrip()), _code(text))


def _keep(source: str) -> str:
    """A file for findings to quote the other lines from."""
    text = source.encode(errors="replace")
    path = Path(builds("sources"), hashlib.sha256(text).hexdigest()[:16] + ".cu")
    if not path.exists():
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(text)
        os.replace(file.name, path)
    return str(path)
