import re

import pytest

from jitcore.passes.gpu.placement.place_copies import place_copies
from tests.passes.checking import check_pass


def launch(body):
    return f"kernel <device=true> {{ launch 1 <threads=32> |%block: i64, %i: i64| {{ {body} }} }}"


def transfer(array, to, writes):
    return f'\ntransfer {array} <to="{to}", writes={str(writes).lower()}>\n'


def on_device(body, *transfers):
    return launch(body).replace("launch 1", "".join(transfers) + "launch 1")


def check(expect, attrs=""):
    """The pass is given the same text without its transfers."""
    expect = f'func "f"(%a: i64[32], %b: i64[32]) {attrs} {{\n{expect}\n}}'
    check_pass(place_copies, given=re.sub(r"(?m)^transfer .*$", "", expect), expect=expect, rounds=1)


COPY = "%x: i64 = load %a, %i\n store %x, %b, %i"
FILL_ON_HOST = 'kernel <host="serial"> { for 0, 32 |%k: i64| { store %k, %a, %k } }'
TO_DEVICE = transfer("%a", "device", writes=False), transfer("%b", "device", writes=True)


def test_each_array_moves_to_the_side_that_uses_it():
    check(transfer("%a", "host", writes=True) + FILL_ON_HOST + "\n" + on_device(COPY, *TO_DEVICE))


def test_transfers_leave_a_loop_that_uses_one_side():
    check("".join(TO_DEVICE) + f"for 0, 2 |%t: i64| {{ {launch(COPY)} }}")


def test_a_transfer_stays_in_a_loop_that_uses_both_sides():
    body = transfer("%a", "host", writes=True) + FILL_ON_HOST + "\n" + on_device(COPY, TO_DEVICE[0])
    check(TO_DEVICE[1] + f"for 0, 2 |%t: i64| {{ {body} }}")


def test_a_write_counts_for_all_that_it_may_overlap():
    both = transfer("%a", "device", writes=True), TO_DEVICE[1]
    check(on_device("%x: i64 = load %a, 0\n store %i, %b, %i", *both), "<overlaps=[[0, 1]]>")


@pytest.mark.parametrize(("trips", "is_remote"), [(4, True), (400, False)])
def test_a_loop_that_reads_little_of_a_large_array_leaves_it_where_it_is(trips, is_remote):
    def function(before, load):
        kernel = f'kernel <host="serial"> {{ for 0, {trips} |%k: i64| {{ %x: i64 = {load} %a, %k }} }}'
        return f'func "f"(%a: i64[40000]) {{ {before} {kernel} }}'

    expect = function("", "remote_load") if is_remote else function(transfer("%a", "host", writes=False), "load")
    check_pass(place_copies, given=function("", "load"), expect=expect, rounds=1)


@pytest.mark.parametrize(("length", "is_small"), [(512, True), (513, False)])
def test_an_element_brings_a_small_array_with_it(length, is_small):
    def function(before):
        return f'func "f"(%a: i64[{length}]) {{ {before} %x: i64 = load %a, 0\n return %x }}'

    check_pass(place_copies, given=function(""), expect=function(transfer("%a", "host", False) * is_small), rounds=1)


NO_TRANSFER = {
    "the host writes one element": "store 1, %a, 0",
    "an array is returned": "return %a",
    "it is in the mailbox": "%m: i64[32] = alloc <stack=true, mailbox=0>\n" + launch("store %i, %m, %i"),
}


@pytest.mark.parametrize("body", NO_TRANSFER.values(), ids=NO_TRANSFER)
def test_nothing_moves_where(body):
    check(body)
