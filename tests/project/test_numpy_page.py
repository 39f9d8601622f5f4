"""docs/numpy.md is generated, and must say what the tracer does."""

import re

from tools.numpy_support import NAMESPACES, PAGE, kind_of


def test_the_page_is_current():
    listed = {}
    for section in PAGE.read_text().split("\n## ")[1:]:
        title, *paragraphs = section.split("\n\n")
        for paragraph in paragraphs:
            kind = re.match(r"\*\*(.+):\*\*", paragraph)[1]
            # Other versions of NumPy lack some of the names, and have others.
            listed |= {(title, n): kind for n in re.findall(r"`(\w+)`", paragraph) if hasattr(NAMESPACES[title], n)}
    assert len(listed) > 400
    actual = {(title, name): kind_of(NAMESPACES[title], name) for title, name in listed}
    assert listed == actual, "run python -m tools.numpy_support"
