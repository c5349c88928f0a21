import pytest

from passgrid.core.running.graders.matching import is_contained, pattern_for


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        ("42", "Not 142 but 42.", "It is 142."),
        ("42", "Room 42, floor 3", "It is 420"),
        ("42", "It costs Rs.42", "It is 0.42"),
        ("42", "答案是42。", "答案是142。"),
        ("42 figs", "(42 figs)", "1,042 figs"),
        ("4", "It is 4.00", "It is 4.25"),
        ("4", "4kg", "3/4"),
        ("4", "3,4,5", "4,000"),
        ("4", r"\boxed{4}", r"\frac{3}{4}"),
        ("4", "4^{th}", "4e3"),
        ("4.5", "$4.50", "4.55"),
        ("27.0", "It is 27.", "It is 27.5"),
        ("500", "12, 500", "12,500"),
        ("1250", "$1,250", "1,250,000"),
        ("7", "Pages 3-7", "It is -7"),
        ("7", "- 7", "It is −$7"),
        ("-7", "It is −7", "Pages 3-7"),
        ("007", "Agent 007", "Agent 7"),
        ("A-17", "Order A-17.", "Order A-170."),
        ("correct", "That is correct.", "That is incorrect."),
        ("refund", "It was refunded.", "Nonrefundable"),
        ("Paris", "_Paris_", "paris"),
        ("Paris", r'"Here:\nParis"', "NotParis"),
        ("верно", "Это верно", "Это неверно"),
        ("北京", "首都是北京。", "首都是南京。"),
        ("Paris", "首都はParisです", "首都はLyonです"),
        ("กรุงเทพ", "เมืองหลวงคือกรุงเทพ", "เชียงใหม่"),
        (".txt", "notes.txt", "notes_txt"),
    ],
)
def test_contains(expected, right, wrong):
    assert is_contained(right, pattern_for(expected))
    assert not is_contained(wrong, pattern_for(expected))
