"""Fixed sequences of comparisons that sort."""

from collections.abc import Iterator, Sequence


def comparisons(count: int) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even merge sort, for the next power of two, without the places past the end."""

    def merge(places: Sequence[int]) -> Iterator[tuple[int, int]]:
        if len(places) == 2:
            yield places[0], places[1]
        else:
            yield from merge(places[::2])
            yield from merge(places[1::2])
            yield from zip(places[1:-1:2], places[2::2], strict=True)

    def sort(places: Sequence[int]) -> Iterator[tuple[int, int]]:
        if half := len(places) // 2:
            yield from sort(places[:half])
            yield from sort(places[half:])
            yield from merge(places)

    return ((i, j) for i, j in sort(range(1 << (count - 1).bit_length())) if j < count)
