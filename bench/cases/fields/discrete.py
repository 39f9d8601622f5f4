"""Checksums, sequence alignment, graphs and sorting."""

import numpy as np

from bench.cases.registry import registrar, size

PROGRAMS = []
program = registrar(PROGRAMS)


def crc_table(polynomial):
    table = np.zeros(256, dtype=np.uint32)
    for byte in range(256):
        crc = byte
        for _ in range(8):
            crc = (crc >> 1) ^ polynomial if crc & 1 else crc >> 1
        table[byte] = crc
    return table


@program(lambda rng, scale: (rng.integers(0, 256, size(120_000, scale), dtype=np.uint8),))
def checksums(data):
    """Return the CRC-32 and Adler-32 of a buffer."""
    table = crc_table(0xEDB88320)
    crc, low, high = 0xFFFFFFFF, 1, 0
    for byte in data:
        crc = int(table[(crc ^ int(byte)) & 0xFF]) ^ (crc >> 8)
        low = (low + int(byte)) % 65521
        high = (high + low) % 65521
    return crc ^ 0xFFFFFFFF, high << 16 | low


def mix64(h):
    h = (h ^ (h >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    h = (h ^ (h >> 27)) * np.uint64(0x94D049BB133111EB)
    return h ^ (h >> 31)


def hash_args(rng, scale):
    n = size(50_000, scale)
    return (rng.integers(1, n, n, dtype=np.uint64),)


@program(hash_args)
def hash_table_counts(keys):
    """Count non-zero keys in an open-addressing table, and return the keys and counts in slot order."""
    capacity = 8
    while capacity < 2 * len(keys):
        capacity <<= 1
    slots = np.zeros(capacity, dtype=np.uint64)
    counts = np.zeros(capacity, dtype=np.int32)
    homes = (mix64(keys) % capacity).astype(np.intp)
    for key, slot in zip(keys, homes, strict=True):
        while slots[slot] != 0 and slots[slot] != key:
            slot = (slot + 1) & (capacity - 1)
        slots[slot] = key
        counts[slot] += 1
    used = counts > 0
    return slots[used], counts[used]


def sequence_args(rng, scale):
    n = size(300, scale, 2)
    return rng.integers(0, 4, n, dtype=np.uint8), rng.integers(0, 4, n + n // 5, dtype=np.uint8)


@program(sequence_args)
def edit_distance(a, b):
    """Levenshtein distance, keeping two rows of the table."""
    if len(a) < len(b):
        a, b = b, a
    if len(b) == 0:
        return len(a)
    previous = np.arange(len(b) + 1)
    for i, x in enumerate(a, start=1):
        current = np.empty_like(previous)
        current[0] = i
        for j, y in enumerate(b, start=1):
            current[j] = min(previous[j] + 1, current[j - 1] + 1, previous[j - 1] + (x != y))
        previous = current
    return int(previous[-1])


@program(sequence_args)
def smith_waterman(a, b, match=3, mismatch=-3, gap=2):
    """Find the best local alignment: its score, where it starts and where it ends."""

    def score(i, j):
        return match if a[i - 1] == b[j - 1] else mismatch

    H = np.zeros((len(a) + 1, len(b) + 1), dtype=np.int32)
    for i in range(1, H.shape[0]):
        for j in range(1, H.shape[1]):
            H[i, j] = max(0, H[i - 1, j - 1] + score(i, j), H[i - 1, j] - gap, H[i, j - 1] - gap)
    end = i, j = divmod(int(H.argmax()), H.shape[1])
    while H[i, j] > 0:
        if H[i, j] == H[i - 1, j - 1] + score(i, j):
            i, j = i - 1, j - 1
        elif H[i, j] == H[i - 1, j] - gap:
            i -= 1
        else:
            j -= 1
    return H[end], (i, j), end


def road_network(rng, n):
    return np.where(rng.random((n, n)) < 8 / n, rng.uniform(1, 10, (n, n)), np.inf)


@program(lambda rng, scale: (road_network(rng, size(300, scale, 3)),))
def floyd_warshall(weights):
    """Return all shortest distances and the diameter of the reachable part."""
    dist = weights.copy()
    np.fill_diagonal(dist, 0)
    for k in range(len(dist)):
        np.minimum(dist, dist[:, k, None] + dist[None, k, :], out=dist)
    return dist, dist[np.isfinite(dist)].max()


@program(lambda rng, scale: (road_network(rng, size(2000, scale, 2)), 0))
def dijkstra(weights, source):
    """Shortest paths from one node of a dense graph, with each node's predecessor."""
    n = weights.shape[0]
    dist = np.full(n, np.inf)
    previous = np.full(n, -1)
    done = np.zeros(n, dtype=bool)
    dist[source] = 0.0
    while not done.all():
        u = np.argmin(np.where(done, np.inf, dist))
        if done[u] or np.isinf(dist[u]):
            break
        done[u] = True
        through = dist[u] + weights[u]
        better = ~done & (through < dist)
        dist[better] = through[better]
        previous[better] = u
    return dist, previous


def maze_args(rng, scale):
    n = size(220, scale, 2)
    walls = rng.random((n, n)) < 0.25
    walls[0] = False
    return walls, (0, 0)


@program(maze_args)
def breadth_first_search(walls, start):
    """Count the steps from the start to every reachable cell of a maze."""
    rows, cols = walls.shape
    steps = -np.ones((rows, cols), dtype=np.int32)
    queue = np.empty((rows * cols, 2), dtype=np.int64)
    queue[0] = start
    steps[start] = 0
    head, tail = 0, 1
    while head < tail:
        r, c = queue[head]
        head += 1
        for dr, dc in [(-1, 0), (1, 0), (0, -1), (0, 1)]:
            nr, nc = r + dr, c + dc
            if not (0 <= nr < rows and 0 <= nc < cols) or walls[nr, nc] or steps[nr, nc] >= 0:
                continue
            steps[nr, nc] = steps[r, c] + 1
            queue[tail] = nr, nc
            tail += 1
    return steps


def sift_down(a, root, end):
    while (child := 2 * root + 1) < end:
        if child + 1 < end and a[child] < a[child + 1]:
            child += 1
        if a[root] >= a[child]:
            return
        a[root], a[child] = a[child], a[root]
        root = child


@program(lambda rng, scale: (rng.standard_normal(size(10_000, scale)),))
def heapsort(a):
    """Sort in place."""
    n = len(a)
    for root in range(n // 2 - 1, -1, -1):
        sift_down(a, root, n)
    for end in range(n - 1, 0, -1):
        a[0], a[end] = a[end], a[0]
        sift_down(a, 0, end)
