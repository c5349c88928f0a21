import pytest

from passgrid.core.base.units import AmbiguousNumber, NumberColumn, number_in


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *[("$1,250", 1250), ("2,000.50", 2000.5), ("1.250,5", 1250.5), ("1,234,567", 1234567)],
        *[
            ("0,250", 0.25),
            ("12,5", 12.5),
            ("1234,567", 1234.567),
            ("1.250", 1.25),
            ("０．５", 0.5),
        ],
        *[("1 250,5", 1250.5), ("1'250.5", 1250.5), ("1,50,000", 150000), ("−1e-3", -0.001)],
        *[(text, None) for text in ("", ".", "1,2,3", "nan", "1e999", "soon")],
    ],
)
def test_a_number_as_people_write_it(text, number):
    assert number_in(text) == number


def first_of_column(*cells):
    column = NumberColumn()
    column.learn(cells)
    return column.read(cells[0])


def test_an_ambiguous_comma_is_settled_by_its_column_or_refused():
    with pytest.raises(AmbiguousNumber):
        first_of_column("1,250", "3", "")
    assert first_of_column("1,250", "0,5") == 1.25
    assert first_of_column("1,250", "0.5") == 1250
    assert first_of_column("1.250", "0,5") == 1250
