"""Decide whether two pieces of LaTeX say the same thing."""

from __future__ import annotations

import re
from collections import Counter, deque
from decimal import Context, Decimal, localcontext

from passgrid.core.base.regexes import lazy_regex
from passgrid.core.running.graders.numbers import Number, only_number

_TEXT = r"\\(?:text(?:bf|it|rm|normal)?|math(?:rm|bf|it)|mbox|operatorname|boldsymbol)\s?"
_WRAPPED_TEXT = lazy_regex(_TEXT + r"\{((?:[^{}]|\{[^{}]*+\})*+)\}")
_LAYOUT = lazy_regex(
    r"\\(?:left|right|[bB]igg?[lr]?|displaystyle|q?quad)(?![a-zA-Z])|\\?\$|\\[,;:! ()\[\]]|(\\\\)"
)
_SYNONYMS = {
    **dict.fromkeys([r"\dfrac", r"\tfrac", r"\cfrac"], r"\frac"),
    **dict.fromkeys([r"\dbinom", r"\tbinom"], r"\binom"),
    **dict.fromkeys([r"\times", "×", "·", "*"], r"\cdot"),
    **dict.fromkeys([r"\leq", r"\leqslant", "≤"], r"\le"),
    **dict.fromkeys([r"\geq", r"\geqslant", "≥"], r"\ge"),
    r"\neq": r"\ne",
    r"\lt": "<",
    r"\gt": ">",
    r"\%": "%",
    r"\varnothing": r"\emptyset",
    "π": r"\pi",
    "∞": r"\infty",
    "∪": r"\cup",
    "−": "-",
    "（": "(",
    "）": ")",
    "，": ",",
}
_REWRITES = [
    (lazy_regex(pattern), plain)
    for pattern, plain in (
        (r"\^\{?\\circ\}?|\\degree\b", "°"),
        (r"\{bmatrix\}", "{pmatrix}"),
        (r"√(\d+|[a-z])", r"\\sqrt{\1}"),
        (r"(?:√|\\?\bsqrt)\(([^()]*+)\)", r"\\sqrt{\1}"),
        (r"\^\(([^()]*+)\)", r"^{\1}"),
        (r"²", "^2"),
        (r"³", "^3"),
        (r",? (?:and|or) ", ","),  # These words separate the solutions of an equation.
        (r"\+ ?(?=\\infty)", ""),
    )
]
# A space between digits keeps two numbers apart.
_TOKEN = lazy_regex(r"\\(?:begin|end)\{\w+\}|\\[a-zA-Z]+|\\.|(?<=\d) (?=\d)|\S")
_MATRIX = r"\begin{pmatrix}", r"\end{pmatrix}"
_SEPARATORS = {",", ";", "=", "<", ">", "&", r"\\", r"\le", r"\ge", r"\cup", *_MATRIX}

_UNIT = lazy_regex(
    rf"""\\?% | °[CF]? | \^\{{?\\circ\}}? | /[a-z]++
       | (?: {_TEXT}\{{[^{{}}\d]++\}} | (?<=[ ])(?:[a-z][a-zA-Z]++|[A-Z]{{3}}\b|[mgsLKNJVW]\b) )
         (?:\^\{{?-?\d\}}?|[²³])?
       | (?<=[ ])\([a-z ]{{3,}}\)
       | (?<=\d)_(?:\d\d?|\{{\d\d?\}})$                    # A base, as in 1011_2.
    """,
    re.VERBOSE,
)
# These words change the number that they follow.
_NO_UNIT = lazy_regex(
    r"\b(?:or|and|not|to|more|less|fewer|plus|minus|pi|factorial|squared|cubed|halves|thirds"
    r"|hundred|dozen|sin|cos|tan|log|ln|(?<!\w)[eix])\b"
)
_SCALE = lazy_regex(r"(?:thousand|[mb]illion|trillion)\b")
_DELIMITER = lazy_regex(r"\\?\$|\\[()\[\]]")
# A variable is not the e of 1e-3, the x of 2 x 10^3, or a letter of a command.
_VARIABLE = lazy_regex(r"=|(?<![\\a-zA-Z])(?!(?<=\d)[eE][-+]?\d|x ?10\^)[a-zA-Zα-ω]")
_NAME = lazy_regex(r"(?:[^\W\d]|\\)[\w\\{} ']*+(?:\([^()]*\))? ?")
_EQUALS = lazy_regex(r"(?<![<>!])=|\\in\b|∈")
_ROUGHLY = lazy_regex(r"\\approx|≈")
_LONGEST_FORMULA = 1_000

# Values stay far inside the precision, so that 2^100 + 1 is never rounded to 2^100.
_PRECISION = Context(prec=100)
_LARGEST_EXPONENT = 30
_TOLERANCE = Decimal("1e-80")
_MOST_TOKENS = 150
# Without one of these it may be a date, a range, a score or a word, and not arithmetic.
_SIGN_OF_A_FORMULA = lazy_regex(r"\\|\^|[a-z].*[-+/]|[-+/].*[a-z]|\A-?[\d.]+(?:/\d+)?\Z")
_WORD = lazy_regex(r"(?<![\\a-zA-Z])[a-zA-Z]{4}")
_SYMBOL = lazy_regex(r"[a-zA-Z]|\\(?:pi|alpha|beta|gamma|theta|lambda|mu|sigma|omega|phi|rho)")
_CLOSING = {"(": ")", "{": "}"}


def same_formula(given: str, expected: str) -> bool:
    """Return whether two formulas differ only in layout, a name such as `x =`, or notation."""
    if max(len(given), len(expected)) > _LONGEST_FORMULA:
        return given == expected
    if _same(given, expected):
        return True
    if _EQUALS.search(expected):
        value = _without_name(expected)
        return not _EQUALS.search(given) and value != expected and _same(given, value)
    sides = _ROUGHLY.split(_without_name(given))
    return any(_same(side, expected) for side in sides if side != given)


def without_layout(text: str) -> str:
    """Return the text without LaTeX's fonts, spacing and delimiters."""
    if "\\" in text or "$" in text:
        for _ in range(2):  # Fonts may nest, as in \textbf{\text{B}}.
            text = _WRAPPED_TEXT.sub(r" \1 ", text)
        text = _LAYOUT.sub(lambda match: match[1] or " ", text)
    return " ".join(text.split())


def bare_number(formula: str) -> Number | None:
    """Return the number that a piece of LaTeX is, a unit aside. 2x is none; 3,4 may be a pair."""
    if len(formula) > _LONGEST_FORMULA:
        return None
    return _quantity(_without_name(formula))[0]


def _quantity(formula: str) -> tuple[Number | None, str]:
    """Return the number and its unit."""
    value, unit = _split_unit(formula)
    value = _DELIMITER.sub("", value).strip()
    if _VARIABLE.search(without_layout(value)):
        return None, ""
    scale = _SCALE.match(unit)
    number = only_number(f"{value} {scale[0]}" if scale else value)
    if number is None or number.last_of_list is not None:
        return None, ""
    return number, unit[scale.end() :] if scale else unit


def _split_unit(formula: str) -> tuple[str, str]:
    """Split a value from its unit. `5 cm` has a unit, and `5c` has a variable."""
    for unit in _UNIT.finditer(formula):
        value, rest = formula[: unit.start()], formula[unit.start() :]
        if re.search(r"[\d¼-¾⅐-⅞π]|\\pi", value):
            words = without_layout(rest).lower()
            if without_layout(_UNIT.sub("", " " + rest)).strip("/~.") or _NO_UNIT.search(words):
                break
            return value, re.sub(
                r"[\s\\{}~.]|\^\{?\\circ|°|degrees?|(?<=[a-z]{3})s\b", "", words
            ) or "°"
    return formula, ""


def _without_name(formula: str) -> str:
    """Return the 7 of `x = 7` and of `3 + 4 = 7`, but all of `x + y = 7` and `x = 1, y = 7`."""
    first, *sides = _EQUALS.split(formula)
    if not sides or any(re.search(r",(?!\d{3})|;|\b(?:or|and)\b", side) for side in sides[:-1]):
        return formula
    left = without_layout(first)
    has_letters = re.search(r"(?<![\\a-zA-Z])[a-zA-Z]", left)
    return sides[-1].strip() if _NAME.fullmatch(left) or not has_letters else formula


def _same(given: str, expected: str) -> bool:
    given_number, given_unit = _quantity(given)
    expected_number, expected_unit = _quantity(expected)
    if given_number and expected_number:
        return given_number.equals(expected_number) and _units_agree(given_unit, expected_unit)
    if _same_tokens(_tokens(given), _tokens(expected)):
        return True
    given, given_unit = _split_unit(given)
    expected, expected_unit = _split_unit(expected)
    if not (given_unit or expected_unit) or not _units_agree(given_unit, expected_unit):
        return False
    return _same_tokens(_tokens(given), _tokens(expected))


def _units_agree(first_unit: str, second_unit: str) -> bool:
    """Return whether units agree. Either may be left out, since the question usually names it."""
    return not first_unit or not second_unit or first_unit == second_unit


def _tokens(formula: str) -> list[str]:
    """Split a formula into tokens, and drop the braces around any single token."""
    text = without_layout(formula)
    for pattern, plain in _REWRITES:
        text = pattern.sub(plain, text)
    tokens: list[str] = []
    for token in _TOKEN.findall(text.removesuffix(".")):
        if token == "}" and len(tokens) > 1 and tokens[-2] == "{" and tokens[-1] not in "{}":
            del tokens[-2]
        else:
            tokens.append(_SYNONYMS.get(token, token))
    return tokens


def _same_tokens(given: list[str], expected: list[str]) -> bool:
    if not given or not expected:
        return False
    if given == expected or _same_value(given, expected):
        return True
    # A point, an interval, an equation or a matrix is compared part by part.
    ends = given[0], given[-1]
    if "," in given and ends == (expected[0], expected[-1]) and ends[0] in ("(", "[", r"\{"):
        given, expected = given[1:-1], expected[1:-1]
    given_parts, expected_parts = _parts(given), _parts(expected)
    if ends == (r"\{", r"\}") and not {"(", "[", "|", ":", r"\mid"} & set(given + expected):
        given_parts, expected_parts = sorted(given_parts), sorted(expected_parts)
    return 1 < len(given_parts) == len(expected_parts) and all(
        first == second or _same_value(first, second)
        for first, second in zip(given_parts, expected_parts, strict=True)
    )


def _parts(tokens: list[str]) -> list[list[str]]:
    parts: list[list[str]] = [[]]
    for token in tokens:
        if token in _SEPARATORS:
            parts += [[token], []]
        else:
            parts[-1].append(token)
    return parts


def _same_value(first: list[str], second: list[str]) -> bool:
    """Return whether two lists of LaTeX tokens have one value, as 1/√2 and √2/2 do.

    A formula that cannot be evaluated equals no other.
    """
    try:
        with localcontext(_PRECISION):
            left, right = _Formula(first), _Formula(second)
            # To expand or to factor may be the very task, so only the order of terms may differ.
            if (left.has_variables or right.has_variables) and left.atoms != right.atoms:
                return False
            return abs(left.value - right.value) <= _TOLERANCE * abs(left.value)
    except (ArithmeticError, IndexError, ValueError):
        return False


class _Formula:
    """A formula is evaluated as it is parsed. Each symbol stands for its own irrational number."""

    def __init__(self, tokens: list[str]) -> None:
        text = "".join(token + " " * token.startswith("\\") for token in tokens)
        if len(tokens) > _MOST_TOKENS or _WORD.search(text) or not _SIGN_OF_A_FORMULA.search(text):
            raise ValueError(text)
        self._tokens = deque([*tokens, ""])
        self.atoms: Counter[str] = Counter()
        self.has_variables = False
        self.value = self._sum("")

    def _take(self, *wanted: str) -> str | None:
        return self._tokens.popleft() if self._tokens[0] in wanted else None

    def _sum(self, closing: str) -> Decimal:
        total = Decimal(0)
        sign = self._take("+", "-") or "+"
        while sign:
            term = self._product()
            total += term if sign == "+" else -term
            sign = self._take("+", "-") or ""
        if self._take(closing) is None:
            raise ValueError(closing)
        return total

    def _product(self) -> Decimal:
        value = self._power()
        has_divided = False
        while self._tokens[0] not in ("", "+", "-", ")", "}", "]"):
            if self._take("/", r"\div"):
                value /= self._power()
                has_divided = True
            elif self._take(r"\cdot") or not (has_divided or self._tokens[0].isdigit()):
                value *= self._power()
            else:
                raise ValueError("1/2x and x2 can be read in two ways")
        return _in_range(value)

    def _power(self) -> Decimal:
        digits = ""
        while self._tokens[0].isdigit() or self._tokens[0] == ".":
            digits += self._tokens.popleft()
        if digits and (self._tokens[0] == r"\frac" or re.match(r"0\d", digits)):
            raise ValueError("a mixed number, or a group of digits")
        value = self._number(digits) if digits else self._argument()
        return _in_range(value ** self._argument() if self._take("^") else value)

    def _argument(self) -> Decimal:
        token = self._tokens.popleft()
        if token in _CLOSING:
            return self._sum(_CLOSING[token])
        if token == r"\frac":
            return self._argument() / self._argument()
        if token == r"\sqrt":
            degree = self._sum("]") if self._take("[") else Decimal(2)
            return self._argument() ** (1 / degree)
        if not _SYMBOL.fullmatch(token):
            return self._number(token)
        if token != r"\pi" and self._tokens[0] == "(" and token in "fghFGP":
            raise ValueError("a function")
        self.atoms[token] += 1
        self.has_variables |= token != r"\pi"
        return Decimal(int.from_bytes(token.encode())).ln()

    def _number(self, digits: str) -> Decimal:
        if digits != "1":  # x/2 is also 1/2 of x.
            self.atoms[digits] += 1
        return Decimal(digits)


def _in_range(value: Decimal) -> Decimal:
    if value and abs(value.adjusted()) > _LARGEST_EXPONENT:
        raise OverflowError
    return value
