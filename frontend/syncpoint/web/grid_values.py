"""Reads one parameter's values as people type them: `128, 512`, `2**10`, `range(1, 4)`, `float16`.

Nothing is executed. The text is parsed, and only literals, arithmetic and `range` are evaluated.
"""

import ast
import itertools
import json
import operator
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from syncpoint.contract.benchmark import MAX_COMBINATIONS

_CONSTANTS = {"true": True, "false": False, "null": None}
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
}
# These two keep the server's work small, whatever is typed: 9**9**9 would take it minutes.
_MAX_BITS = 256
_MAX_COMPREHENSION = 200
# Python's parser takes 500 bytes for each value.
_MAX_EXPRESSION_CHARACTERS = 100_000
# Each value of a sweep such as 100,500 is within this factor of the next.
_WIDEST_STEP = 5
# Digits that together make a multiple of this, as 536,870,912 do, are more likely to be one size.
_USUAL_MULTIPLE = 2048
_SIMPLE_COMPREHENSION = "a comprehension must stand alone, and be as simple as [2**i for i in range(5, 10)]"

# A string that is not closed runs to the end, or each quote in it would start another search.
STRING = r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?"""
_BARE_WORD = re.compile(rf"{STRING}|(?:^|(?<=[,(\[])) *+([A-Za-z_][\w.:/-]*+) *+(?=$|[,)\]])")
_NAME = re.compile(r"(?<![\w.:/-])([^\W\d]\w*+)(?:[/-]\d++)?(?![\w.:/(-])")
_NUMBERS_WITH_COMMAS = re.compile(r"(?<![\w.])\d++(?:,\d++)++")
# What Python would reject with a misleading reason, or would read as something that was not meant.
_MISTAKES = {
    r"[“”‘’]": "has curly quotes: use straight ones",  # noqa: RUF001
    r"\"\" *+\"\"": "has no comma between two texts",
    r"\b(?!0x)\d++ ?[x×] ?\d": 'has an x between numbers: write a shape as (3, 224), or text as "3x224"',
    r"\b\d++ ?[kKMG]i?B?\b": "has a number with a suffix: write it in full, or as a product such as 4*1024",
    r"\d *+(\.\.|:|…| to )[ .]*+\d|\.\.\.|…": "looks like a range: write range(1, 5) for 1, 2, 3, 4",
    r"\^": "has a ^: write a power as 2**10",
    r"[,;] *+\w++ *+=[^=]": "has a second parameter: put each on a line of its own",
    r"^ *+,|, *+,": "has a comma with no value before it",
}


def read_values(text: str) -> list[Any]:
    """Values with commas between them, in Python's or JSON's spelling. A word needs no quotes."""
    text = _without_comment(text)
    outside_strings = re.sub(STRING, '""', text)
    if match := re.search(r"(?<![\w./-])torch\.(\w++)(?![\w.]*+\()", outside_strings):
        raise ValueError(f"values are plain data: write {match[1]}, and use getattr(torch, name) in the code")
    _check_commas(outside_strings)
    try:
        values: list[Any] = json.loads(f"[{text}]")
    except (ValueError, RecursionError):
        return _python_values(text, outside_strings)
    # As in a job file, one list is the list of values.
    return values[0] if len(values) == 1 and isinstance(values[0], list) else values


def unquoted_names(text: str) -> list[str]:
    """Finds words that would be read as text but look like variables: the m of `m, 4` or of `m/2`."""
    code = re.sub(STRING, '""', _without_comment(text))
    loop_variables = re.findall(r"\bfor (\w++) in\b", code)
    return [name for name in _NAME.findall(code) if name not in loop_variables]


def _without_comment(text: str) -> str:
    """Removes the comment, and turns tabs and non-breaking spaces outside strings into spaces."""
    return re.sub(rf"({STRING})|#.*|\s", lambda match: match[1] or " ", text).strip()


def _check_commas(text: str) -> None:
    """Refuses a comma that may be part of a number, as in 1,024, and lets 64,128,256 pass."""
    depths = list(itertools.accumulate((letter in "([{") - (letter in ")]}") for letter in text))
    only_pairs = re.fullmatch(r"(?:-?\d++,\d++[,;] ++)++-?\d++,\d++,?", text)
    for match in _NUMBERS_WITH_COMMAS.finditer(text):
        typed, parts = match[0], match[0].split(",")
        has_thousands = re.fullmatch(r"[1-9]\d{0,2}(?:,\d{3}){1,6}", typed)
        is_padded = any(len(part) > 1 and part[0] == "0" for part in parts[1:])
        # In brackets it is code, such as the shape (3,224,224).
        may_be_one = has_thousands and not depths[match.start()] and not _is_a_sweep(list(map(int, parts)))
        if is_padded or may_be_one or only_pairs:
            is_decimal = len(parts) == 2 and not has_thousands
            one = ".".join(parts) if is_decimal else "".join(parts) if has_thousands else "1000"
            as_one, as_several = f"one number as {one[:40]}", f"several as {', '.join(parts)[:60]}"
            if is_padded or only_pairs:
                advice = f"{as_one}, and put a space after each comma between values"
            elif _is_likelier_a_list(list(map(int, parts))):
                advice = f"{as_several}, or {as_one}, without commas"
            else:
                advice = f"{as_one}, or {as_several}, with spaces"
            raise ValueError(
                f"{typed[:40]} could be one number or several, since commas separate values. Write {advice}"
            )


def _is_a_sweep(numbers: list[int]) -> bool:
    """Says whether these are sizes that people sweep over: 1,128 and 224,384, but not 32,768."""
    if all(number.bit_count() == 1 for number in numbers):
        return True
    if int("".join(map(str, numbers))) % _USUAL_MULTIPLE == 0:
        return False
    # A round number of millions ends in 000, and the groups of any other are seldom both round and in order.
    if len(numbers) > 2 and _are_in_order(numbers) and all(map(_is_round, numbers[1:])):
        return True
    are_close = all(max(pair) <= _WIDEST_STEP * min(pair) for pair in itertools.pairwise(numbers))
    return are_close and all(number % 8 == 0 or number % 10 == 0 for number in numbers)


def _is_likelier_a_list(numbers: list[int]) -> bool:
    if int("".join(map(str, numbers))) % _USUAL_MULTIPLE == 0:
        return False
    return all(map(_is_round, numbers)) or (len(numbers) > 2 and _are_in_order(numbers))


def _is_round(number: int) -> bool:
    return number % 8 == 0 or number % 5 == 0


def _are_in_order(numbers: list[int]) -> bool:
    return sorted(numbers) in (numbers, numbers[::-1])


def _python_values(text: str, outside_strings: str) -> list[Any]:
    if len(text) > _MAX_EXPRESSION_CHARACTERS:
        raise ValueError(
            f"it is not JSON, and is longer than the limit of {_MAX_EXPRESSION_CHARACTERS:,} characters"
        )
    # In a comprehension, i-1 is arithmetic and not a word such as reduce-overhead.
    has_a_loop = re.search(r"\bfor \w++ in\b", outside_strings)
    source = text if has_a_loop else _BARE_WORD.sub(_quoted, text)
    try:
        for pattern, mistake in _MISTAKES.items():
            if re.search(pattern, re.sub(STRING, '""', source)):
                raise ValueError(f"it {mistake}")
        return _Evaluator(f"[{source}]").values()
    except SyntaxError as error:
        reason = _why_not_python(outside_strings, error)
    except (RecursionError, MemoryError):
        reason = "it is nested too deeply"
    except ValueError as error:
        reason = str(error)
    raise ValueError(f"cannot read {text[:80]!r}: {reason}")


def _quoted(match: re.Match[str]) -> str:
    word = match[1]
    return match[0] if word in (None, "None") else repr(_CONSTANTS.get(word.lower(), word))


def _why_not_python(text: str, error: SyntaxError) -> str:
    if error.msg.startswith("unterminated"):
        return "a quote is not closed"
    if error.msg.startswith("(unicode error)"):
        return "a backslash in text must be doubled"
    if error.msg.startswith("too many nested"):
        return "it is nested too deeply"
    if any(text.count(opening) != text.count(closing) for opening, closing in ("()", "[]", "{}")):
        return "its brackets do not match. A parameter's values must all be on one line"
    if re.search(r"\d \d{3}\b", text):
        return "put commas between values, and no space inside a number"
    if match := re.search(r"(?<![\w.])0+[1-9]\d*\b(?!\.)", text):
        return f"a number cannot start with 0. If {match[0][:40]} is text, put quotes around it"
    if match := re.search(r"[^\w -~]", text):
        return f"it has the character {match[0]!r}. If that is text, put quotes around it"
    return "put commas between values, and quotes around text"


class _Evaluator:
    """Evaluates a parsed list. `names` has a comprehension's variable."""

    def __init__(self, source: str) -> None:
        self._source = source.encode()

    def values(self) -> list[Any]:
        values = list(
            itertools.islice(self._all(ast.parse(self._source, mode="eval").body), MAX_COMBINATIONS + 1)
        )
        if len(values) > MAX_COMBINATIONS:
            raise ValueError(f"it gives more values than the limit of {MAX_COMBINATIONS:,} a job")
        return values

    def _all(self, whole: ast.expr) -> Iterator[Any]:
        match whole:
            # As in a job file, one list is the list of values.
            case ast.List([ast.List() | ast.ListComp() as only]) if self._source.startswith(b"[["):
                return self._sequence(only)
            case ast.List([ast.Call(ast.Name("list")) as only]):
                return self._sequence(only)
            case ast.List() | ast.ListComp():
                return self._sequence(whole)
        raise ValueError("its brackets do not match")

    def _sequence(self, node: ast.expr) -> Iterator[Any]:
        match node:
            case ast.List(items) | ast.Tuple(items):
                for item in items:
                    match item:
                        case ast.Starred(several) | (ast.Call(ast.Name("range")) as several):
                            yield from self._sequence(several)
                        case _:
                            yield self._value(item, {})
            case ast.Call(ast.Name("list"), [inner], []):
                yield from self._sequence(inner)
            case ast.Call(ast.Name("range")):
                yield from self._range(node)
            case ast.ListComp(item, [ast.comprehension(ast.Name(name), over, [])]):
                if len(ast.unparse(node)) > _MAX_COMPREHENSION:
                    raise ValueError(f"a comprehension may have at most {_MAX_COMPREHENSION} characters")
                if sum(isinstance(part, ast.ListComp) for part in ast.walk(node)) > 1:
                    raise ValueError(_SIMPLE_COMPREHENSION)
                yield from (self._value(item, {name: value}) for value in self._sequence(over))
            case ast.ListComp() | ast.GeneratorExp():
                raise ValueError(_SIMPLE_COMPREHENSION)
            case _:
                raise ValueError(f"{self._text(node)} should be a list or a range")

    def _range(self, call: ast.Call) -> range:
        bounds = [self._number(argument, {}) for argument in call.args]
        if call.keywords or not 1 <= len(bounds) <= 3 or float in map(type, bounds) or bounds[2:] == [0]:
            raise ValueError("range takes whole numbers: a start, a stop, and a step other than 0")
        if not range(*bounds):
            raise ValueError(f"{self._text(call)} is empty, since a range ends before its stop")
        return range(*bounds)

    def _value(self, node: ast.expr, names: Mapping[str, Any]) -> Any:
        match node:
            case ast.Constant(None | int() | float() | str() as value):
                return value
            case ast.List(items) | ast.Tuple(items):
                return [self._value(item, names) for item in items]
            case ast.Dict(keys, items) if None not in keys:
                pairs = zip(filter(None, keys), items, strict=True)
                return {self._key(key, names): self._value(item, names) for key, item in pairs}
            case ast.Name(name):
                return names.get(name, _CONSTANTS.get(name.lower(), name))
            case ast.UnaryOp() | ast.BinOp():
                return self._number(node, names)
            case ast.Set():
                raise ValueError("a set has no order. Leave out its braces")
            case ast.Call(ast.Name("range" | "list")):
                raise ValueError(f"{self._text(node)} gives several values, so it cannot be a part of one")
            case ast.ListComp() | ast.GeneratorExp():
                raise ValueError(_SIMPLE_COMPREHENSION)
        raise ValueError(
            f"{self._text(node)} is code. Values may use arithmetic and range; compute the rest in the set-up"
        )

    def _key(self, node: ast.expr, names: Mapping[str, Any]) -> str:
        key = self._value(node, names)
        return key if isinstance(key, str) else json.dumps(key)

    def _number(self, node: ast.expr, names: Mapping[str, Any]) -> Any:
        match node:
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](self._number(operand, names))
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return self._calculate(node, self._number(left, names), self._number(right, names))
            case ast.UnaryOp() | ast.BinOp():
                raise ValueError("arithmetic may use only + - * / // % ** and <<")
        value = self._value(node, names)
        if type(value) not in (int, float):
            raise ValueError(
                f"{self._text(node)} is not a number. Put quotes around text, "
                "and compute in the set-up whatever depends on another parameter"
            )
        return value

    def _calculate(self, node: ast.BinOp, left: Any, right: Any) -> Any:
        text = self._text(node)
        is_plain_difference = isinstance(node.op, ast.Sub) and re.fullmatch(r"-?[\d.]+ *- *[\d.]+", text)
        if is_plain_difference and (" - " not in text or left < right):
            raise ValueError(
                f"{text} could be a range or a subtraction. Write range(1, 5) for 1, 2, 3, 4, or the result"
            )
        grows_fast = isinstance(node.op, ast.Pow | ast.LShift)
        if max(abs(left), abs(right)) > 2**_MAX_BITS or (grows_fast and right > _MAX_BITS):
            raise ValueError(f"{text} is too large")
        try:
            result = _OPERATORS[type(node.op)](left, right)
        except ZeroDivisionError:
            raise ValueError(f"{text} divides by zero") from None
        except OverflowError:
            raise ValueError(f"{text} is too large") from None
        except (TypeError, ValueError):
            raise ValueError(f"{text} needs whole numbers from 0 up") from None
        if isinstance(result, complex):
            raise ValueError(f"{text} is not a real number")
        if abs(result) > 2**_MAX_BITS:
            raise ValueError(f"{text} is too large")
        return result

    def _text(self, node: ast.expr) -> str:
        """Returns the node as it was typed. The source is one line, and a node's offsets count bytes."""
        return self._source[node.col_offset : node.end_col_offset].decode()[:80]
