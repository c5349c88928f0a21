import importlib
import pkgutil
import re

import passgrid.core
from passgrid.core.base.regexes import lazy_regex


def test_a_pattern_keeps_its_flags():
    assert lazy_regex("a+", re.IGNORECASE).sub("b", "cAa") == "cb"


def test_every_pattern_in_the_source_compiles():
    found = pkgutil.walk_packages(passgrid.core.__path__, "passgrid.core.")
    values = [
        value for each in found for value in vars(importlib.import_module(each.name)).values()
    ]
    patterns = [each for each in values if type(each) is type(lazy_regex(""))]
    assert len(patterns) > 100 and all(each.groups >= 0 for each in patterns)
