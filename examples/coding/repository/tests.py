"""Each class fails until its task is solved."""

import unittest

from shop.pages import page_count
from shop.prices import discounted
from shop.tags import unique


class Pages(unittest.TestCase):
    def test_a_partial_page_counts(self):
        self.assertEqual(page_count(21, 10), 3)

    def test_full_pages_need_no_extra_one(self):
        self.assertEqual(page_count(20, 10), 2)


class Prices(unittest.TestCase):
    def test_an_ordinary_discount(self):
        self.assertEqual(discounted(2000, 25), 1500)

    def test_a_price_is_never_negative(self):
        self.assertEqual(discounted(2000, 120), 0)


class Tags(unittest.TestCase):
    def test_the_order_is_kept(self):
        self.assertEqual(unique(["sale", "new", "sale"]), ["sale", "new"])

    def test_a_repeated_tag_keeps_its_first_place(self):
        self.assertEqual(unique(["new", "sale", "gift", "new"]), ["new", "sale", "gift"])
