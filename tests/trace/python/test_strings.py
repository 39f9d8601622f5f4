"""Text that loops slice, compare and search, against CPython."""

import collections
import itertools

import numpy as np
import pytest

import jitcore
from jitcore.trace.python.models import strings as models
from tests.support.compare import assert_matches
from tests.support.python_calls import calls_of
from tests.trace.interpreter.outcomes import compiles, outcome, table

DNA = "GATTACAGATTACCATGGATCCGATTACATTAGGC" * 2
WIDE = "añ1€²\U0001f600 \ud800Z٣9\t" * 6


@pytest.mark.parametrize("name", ["startswith", "endswith", "find", "rfind", "index", "rindex", "count"])
def test_models(name):
    """They are plain Python, so they need not be traced for this."""
    bounds = [None, -9, -2, 0, 1, 4, 5, 2**62]
    for text, part, start, end in itertools.product([b"", b"aaab"], [b"", b"aa", b"b", b"aaabb"], bounds, bounds):
        codes = [np.frombuffer(x, np.uint8) for x in (text, part)]
        assert outcome(getattr(models, name), (*codes, start, end)) == outcome(getattr(text, name), (part, start, end))


def kmers(s, k):
    counts = collections.Counter()
    for i in range(len(s) - k + 1):
        counts[s[i : i + k]] += 1
    return counts.most_common(3), counts["GAT"], counts["G"], len(counts)


def longest_palindrome(s):
    best = ""
    for i in range(12):
        for j in range(i + len(best) + 1, 13):
            if s[i:j] == s[i:j][::-1]:
                best = s[i:j]
    return best


def is_palindrome(s):
    return len(s) < 2 or (s[0] == s[-1] and is_palindrome(s[1:-1]))


def consumed(s):
    steps = 0
    while s:
        s, steps = s[2:] if s.startswith(("GA", "TT")) else s[1:], steps + 1
    return steps


CODONS = {"GAT": 1, "TAC": 2, "A": 3, "a longer key": 4}


@table(
    lambda s: [s[i : i + 3] for i in range(-4, 9)],
    lambda s: [(s[i::-3], s[:i][-2:], len(s[i:-i])) for i in range(20)],
    lambda s: [
        (s[i : i + 2] == "AT", s[i:] < s[:9], s[i] >= s[3:5], s[i : i + 1] != s[2], s[i] == "") for i in range(20)
    ],
    lambda s: [(s[i : i + 9] == "GATTACAGA", s[i : i + 2] == 5, s[i:] is None, s[i:i] or None) for i in range(20)],
    lambda s: [(s[i : i + 2] in s, "TA" in s[i : i + 5], s[i : i + 2] in ("GA", "añ")) for i in range(20)],
    lambda s: [(s.startswith("AT", i), s[:i].endswith(("A", "€", s[3:5])), s.startswith((), i)) for i in range(20)],
    lambda s: [(s.find("TT", i), s[i:].count("T"), s.rfind(s[i], None, -i)) for i in range(20)],
    lambda s: [s[:9].index(s[i : i + 3]) for i in range(20)],
    lambda s: [s[:i].startswith(b"G") for i in range(20)],
    lambda s: [s[:: i - 3] for i in range(20)],
    lambda s: [s[i / 2 :] for i in range(20)],
    lambda s: [(c.isdigit(), c.isalpha(), c.isspace(), c.isupper(), c.isdecimal(), c.isalnum()) for c in s],
    lambda s: [(s[i : i + 2].isalpha(), s[i:i].isdigit(), s[i : i + 2].islower()) for i in range(20)],
    lambda s: [int(c) for c in s if c.isdecimal()],
    lambda s: [int(c) for c in s],
    lambda s: [CODONS.get(s[i : i + 3], 0) + CODONS.get(s[i : i + 1], 0) for i in range(20)],
    lambda s: sum(len(f"<{s[i : i + 2]}>" + s[:i].lower()) for i in range(20)),
    lambda s: sorted({s[i : i + 2] for i in range(20)}),
    lambda s: kmers(s, 3),
    longest_palindrome,
    lambda s: (is_palindrome(s), is_palindrome(s + s[::-1])),
    consumed,
)
def test_text(fn):
    compiles(fn, DNA)
    compiles(fn, WIDE)


@table(
    lambda s: [(s[i : i + 2], s[i : i + 2] == b"AT", s[i:] > s, s[i] in s[:3]) for i in range(20)],
    lambda s: [(s.startswith(b"TT", i), s[i:].find(b"C"), b"AC" in s[i : i + 4]) for i in range(20)],
    lambda s: [i * 20 in s for i in range(20)],
)
def test_bytes(fn):
    compiles(fn, DNA.encode())


@table(
    lambda a: [(len(str(i)), str(i)[::-1], f"{i}"[0], "9" in str(i)) for i in a],
    lambda a: [(repr(i)[-1:], str(i > 0)[0], f"{i:x}"[0], f"{i}{i}"[-2:]) for i in a],
    lambda a: [sum(int(d) for d in str(i) if d != "-") for i in a],
    lambda a: [int(str(i)[:18][::-1]) for i in a if i >= 0],
    lambda a: [int(str(i)[:4]) for i in a],
    lambda a: [repr(int(i // 2))[1:] for i in a],
)
def test_digits(fn):
    compiles(fn, np.array([0, 9, 10, -1, -10, 999, 1000, 10**18 - 1, 10**18, 2**63 - 1, -(2**63)]))
    compiles(fn, np.array([0, 10**19, 2**64 - 1], np.uint64))


def survey(s, n):
    total = 0
    for i in range(n):
        digits = str(i)
        total += len(str(-i)) + (digits == digits[::-1]) + sum(map(int, digits))
        total += (s[i : i + 3] == "GAT") + s.startswith("TA", i) + ("CC" in s[i : i + 9]) + (s[i:] < s) + s[i].isalpha()
    return total


def test_a_loop_does_not_call_python():
    compiled = assert_matches(survey, DNA, 70)
    assert calls_of(compiled, DNA, 70) == calls_of(compiled, DNA, 1)


def test_text_that_is_used_once_is_not_copied():
    compiled = jitcore.jit(lambda s: s.startswith("GA") and s[1:3] == "AT", strict=True)
    assert compiled(DNA)
    assert "code_points" not in calls_of(compiled, DNA)


def complement(s):
    out, pairs = "", {"A": "T", "C": "G", "G": "C", "T": "A"}
    for c in s:
        out += pairs[c]
    return out


def grown_at_both_ends(s):
    left = right = ""
    for i, c in enumerate(s):
        left, right = (c + left, right + "-") if i % 3 else ("-" + left, right + f"{i / 3:.1f}")
    return left, right


def forked(s):
    """Two strings that start in one buffer."""
    stem, kept = "", []
    for c in s[:9]:
        stem += c
        first, second = stem + "1", stem + "22"
        kept += [first, second, stem + stem]
    return stem, kept


@pytest.mark.parametrize("fn", [complement, grown_at_both_ends, forked])
def test_strings_that_grow(fn):
    assert_matches(fn, (DNA,))


def test_a_growing_string_calls_python_only_at_the_ends():
    compiled = jitcore.jit(complement, strict=True)
    compiled(DNA)
    assert calls_of(compiled, DNA) == calls_of(compiled, DNA * 9)
