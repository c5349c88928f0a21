"""Read the number that an answer ends on, in prose or in LaTeX."""

from __future__ import annotations

import re
import unicodedata
from collections import deque
from decimal import Context, Decimal
from typing import NamedTuple

from passgrid.core.base.regexes import lazy_regex

# This context raises nothing: a division by zero or an overflow gives a value that equals no other.
_EXACT = Context(prec=400, traps=[])
_TOLERANCE = Decimal("1e-9")
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")
_THIN_SPACE = "\u202f"

# Each pair rewrites one notation into the plain form that `_NUMBER` reads.
_REWRITES = [
    (lazy_regex(pattern), plain)
    for pattern, plain in (
        (r"\\(?:text(?:bf|it|rm)?|math(?:rm|bf)|mbox|num)\s?\{([^{}]{0,200})\}", r"\1"),
        (r"\\(?:left|right|displaystyle)\b|\\!|\\(?=[$%-])|\^\{?\\circ\}?", ""),
        (r"\{([,.])\}", r"\1"),
        (r"(?<=\d,)\\,", ""),
        (r"\\[,;: ]|(?<=\d)~(?=\d)|[\u00a0\u2007\u2009\u200a]", _THIN_SPACE),
        (r"\\times|\\cdot|[·⋅]", "×"),
        (r"\\[dtc]frac|\\nicefrac", r"\\frac"),
        (r"\\frac ?(\d)", r"\\frac{\1}"),
        (r"(\\frac\{\d{1,30}\}) ?(\d)", r"\1{\2}"),
        # An em dash is a sign only where no word could end.
        (r"[−–‐‑‒﹣－]|(?<![^\s=({$])—|\b[Nn]egative (?=\d)", "-"),
        (r"(?<=\d)．(?=\d)", "."),
        (r"⁄", "/"),
    )
]
_SUPERSCRIPT = lazy_regex("[⁻⁺]?[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_VULGAR_FRACTION = lazy_regex("[¼-¾⅐-⅞]")

_DIGITS = r"""(?:
    \d{1,3}(?:,\d{3}){1,99}(?!\d)(?:\.\d+)?                 # 1,250,300.5
  | \d{1,2}(?:,\d\d){1,9},\d{3}(?!\d)(?:\.\d+)?             # 1,50,000
  | \d{1,3}(?:['’_\u202f]\d{3}){1,99}(?!\d)(?:[.,]\d+)?     # 1'250'300,5
  | \d{1,3}(?:[. ]\d{3}){1,99},\d+                          # 1.250,5
  | \d{1,3}(?:\.\d{3}){2,99}(?!\.?\d)                       # 1.250.300
  | \d+(?:\.\d+)? | \.\d+
)"""
_EXPONENT = r"\^[ ]?[{(]?[ ]?(?P<NAME>[-+]?\d{1,9}(?:\.\d+)?)[ ]?[})]?"
_NUMBER = lazy_regex(
    rf"""
    # The 2 of m^2 and the 1 of x_1 are not numbers of their own.
    (?P<index>(?:\^|(?<=[A-Za-z])_)(?:[-+]?\d+|\{{[^{{}}]{{0,40}}\}}))
  | (?:
        # After a word, a number or a bracket, a dash joins two things. Chinese has no spaces.
        (?P<minus>(?<![A-Za-zÀ-ӿ\d)%°])-)[$€£¥₹]?
      | (?<![\d.])
    )
    (?:
        (?P<whole>\d{{1,3}}[ \u202f]?)?
        \\frac\{{[ ]?(?P<over>-?{_DIGITS})[ ]?\}}\{{[ ]?(?P<under>-?{_DIGITS})[ ]?\}}
      | (?<!/)(?P<plain_whole>\d{{1,3}}[ \u202f](?=\d\d?/\d))?
        (?P<plain_over>{_DIGITS})[ ]?/[ ]?(?P<plain_under>(?>{_DIGITS}))(?!/\d)
      | (?P<spaced>\d{{1,3}}(?:[ ]\d{{3}}){{1,99}}(?!,?\d)(?:\.\d+)?)
      | (?<!\d,)(?P<comma>0,\d++|\d++,(?:\d\d?|\d{{4,}}))(?![,.]?\d)
      | (?P<digits>{_DIGITS})
        (?:
            [eE](?P<e>[-+]?\d{{1,9}})
          | [ ]?[×x*][ ]?10{_EXPONENT.replace("NAME", "power_of_ten")}
          | {_EXPONENT.replace("NAME", "power")}
        )?
    )
    (?:[ \u202f](?P<scale>{"|".join(_SCALES)})\b)?
    """,
    re.VERBOSE,
)
_NO_BREAK = lazy_regex(r"[\s'’_]")
# These may stand beside a number and leave it as it is: `x =`, a currency sign, a unit.
_BEFORE_A_NUMBER = lazy_regex(r"(?:.*(?:=|≈|\\approx))?[\s+$€£¥₹*]*", re.DOTALL)
_AFTER_A_NUMBER = lazy_regex(r"(?:[\s%°$€£*./]|[^\W\dπ]|(?<=[a-z])\^\{?-?\d\}?)*+")
_IN_A_FORMULA_BEFORE = lazy_regex(r"(?:\\sqrt(?:\[\d\])?\{?|√\(?|\}\{)$")
_IN_A_FORMULA_AFTER = lazy_regex(r" ?(?:\\pi\b|π|\\sqrt|√)")


class Number(NamedTuple):
    written: str
    values: tuple[Decimal, ...]  # `5 million` answers both "how many?" and "how many millions?".
    # If `3,14` or `12 500` is a list and not one number, this is its last item.
    last_of_list: Decimal | None = None

    def equals(self, other: Number) -> bool:
        return any(_is_close(value, other.values[0]) for value in self.values)

    def might_equal(self, other: Number) -> bool:
        return self.last_of_list is not None and _is_close(self.last_of_list, other.values[0])


def last_number(text: str) -> Number | None:
    """Return the text's last number, unless that is only part of a formula such as √2."""
    text = _plain(text)
    matches = deque((match for match in _NUMBER.finditer(text) if not match["index"]), maxlen=1)
    if not matches:
        return None
    match = matches[0]
    before = text[max(match.start() - 12, 0) : match.start()]
    if _IN_A_FORMULA_BEFORE.search(before) or _IN_A_FORMULA_AFTER.match(text, match.end()):
        return None
    return _number_of(match)


def numbers_in(text: str) -> list[Number]:
    return [_number_of(match) for match in _NUMBER.finditer(_plain(text)) if not match["index"]]


def only_number(text: str) -> Number | None:
    """Return the number that the text is, a unit or an `x =` aside."""
    text = _plain(text)
    before = _BEFORE_A_NUMBER.match(text)
    assert before  # It can match nothing.
    rest = re.sub(r"^-\s+", "-", text[before.end() :])
    match = _NUMBER.match(rest)
    if not match or match["index"] or not _AFTER_A_NUMBER.fullmatch(rest, match.end()):
        return None
    return _number_of(match)


def _plain(text: str) -> str:
    for pattern, plain in _REWRITES:
        text = pattern.sub(plain, text)
    text = _SUPERSCRIPT.sub(lambda match: f"^{{{match[0].translate(_SUPERSCRIPTS)}}}", text)
    return _VULGAR_FRACTION.sub(_as_latex_fraction, text)


def _as_latex_fraction(match: re.Match[str]) -> str:
    over, under = unicodedata.normalize("NFKC", match[0]).split("⁄")
    return rf"\frac{{{over}}}{{{under}}}"


def _number_of(match: re.Match[str]) -> Number:
    last_of_list = None
    if over := match["over"] or match["plain_over"]:
        under = match["under"] or match["plain_under"]
        whole = match["whole"] or match["plain_whole"] or "0"
        value = _EXACT.add(_decimal(whole), _EXACT.divide(_decimal(over), _decimal(under)))
    elif match["spaced"]:
        value = _decimal(match["spaced"])
        last_of_list = _as_list_item(match["spaced"].rpartition(" ")[2])
    elif match["comma"]:
        value = Decimal(match["comma"].replace(",", "."))
        last_of_list = _as_list_item(match["comma"].rpartition(",")[2])
    else:
        value = _decimal(match["digits"])
        if power_of_ten := match["e"] or match["power_of_ten"]:
            value = _EXACT.multiply(value, _EXACT.power(10, Decimal(power_of_ten)))
        elif match["power"]:
            value = _EXACT.power(value, Decimal(match["power"]))
    if match["minus"]:
        value = value.copy_negate()
    values = [value]
    if match["scale"]:
        values.insert(0, _EXACT.multiply(value, _SCALES[match["scale"]]))
    return Number(match[0], tuple(values), last_of_list)


def _as_list_item(digits: str) -> Decimal | None:
    if re.match(r"0\d", digits):
        return None  # No list has an item 000.
    return Decimal(digits)


def _decimal(digits: str) -> Decimal:
    """Read a match of `_DIGITS`. A comma is the decimal mark if something else makes groups."""
    digits = digits.strip()
    has_other_groups = bool(_NO_BREAK.search(digits)) or -1 < digits.find(".") < digits.find(",")
    digits = _NO_BREAK.sub("", digits)
    if digits.count(".") > 1 or (has_other_groups and "," in digits):
        return Decimal(digits.replace(".", "").replace(",", "."))
    return Decimal(digits.replace(",", ""))


def _is_close(first: Decimal, second: Decimal) -> bool:
    """Compare two numbers. Whole numbers must be equal, and others agree to nine digits."""
    if not (first.is_finite() and second.is_finite()):
        return False
    if first.as_tuple().exponent == 0 and second.as_tuple().exponent == 0:
        return first == second
    gap = _EXACT.subtract(first, second).copy_abs()
    return gap <= _EXACT.multiply(_TOLERANCE, max(first.copy_abs(), second.copy_abs()))
