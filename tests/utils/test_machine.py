import pytest

from jitcore.runtime.platform.systems.linux import Linux
from jitcore.utils.machine import Cache, Machine

KB, MB = 1 << 10, 1 << 20

PROCESSORS = {
    "two threads to a core": (
        [(1, 48 * KB, 64, 2), (2, 2 * MB, 64, 2), (3, 12 * MB, 64, 8)],
        (64, 48 * KB, 2 * MB, 12 * MB),
    ),
    "a cluster shares the last": ([(1, 128 * KB, 128, 1), (2, 12 * MB, 128, 4)], (128, 128 * KB, 3 * MB, 12 * MB)),
    "a server": ([(1, 32 * KB, 64, 1), (2, MB, 64, 1), (3, 300 * MB, 64, 96)], (64, 32 * KB, MB, 32 * MB)),
}


@pytest.mark.parametrize(("caches", "sizes"), PROCESSORS.values(), ids=PROCESSORS)
def test_a_core_has_its_share_of_each_cache(caches, sizes):
    assert Machine(128, 32).with_caches(map(Cache._make, caches)) == Machine(128, 32, *sizes)


@pytest.mark.parametrize("caches", [[], [Cache(1, 0, 64, 1), Cache(2, MB, 64, 1)], [Cache(3, MB, 64, 1)]])
def test_what_is_not_reported_is_assumed(caches):
    assert Machine().with_caches(caches) == Machine()


def test_linux_lists_the_caches_for_data(tmp_path):
    listed = [("Data", 1, "48K", 64, "00,03"), ("Instruction", 1, "32K", 64, "00,03"), ("Unified", 2), ()]
    for k, values in enumerate(listed):
        (tmp_path / f"index{k}").mkdir()
        for name, value in zip(
            ("type", "level", "size", "coherency_line_size", "shared_cpu_map"), values, strict=False
        ):
            (tmp_path / f"index{k}" / name).write_text(f"{value}\n")
    assert list(Linux().caches(tmp_path)) == [Cache(1, 48 * KB, 64, 2)]
