"""Cases rewritten as explicit Numba loops, threaded where the algorithm allows: the strong baseline.

Each takes the arguments of the case that it is named after and gives its results.
"""

import math

import numba
import numpy as np
from numba import prange

EXPERTS = {}
FAST_MATH = {"reassoc", "contract", "arcp", "afn", "nsz"}  # all but the flags that rule out NaN and infinity
BLOCK = 32  # the side of a cache tile
BATCH = 512

f32 = np.float32
serial = numba.njit(fastmath=FAST_MATH, error_model="numpy")
parallel = numba.njit(fastmath=FAST_MATH, error_model="numpy", parallel=True)


def expert(suite):
    def register(fn):
        EXPERTS[f"{suite}/{fn.__name__}"] = fn
        return fn

    return register


# Kernels


@serial
def sigmoid(x):
    return f32(1) / (f32(1) + math.exp(-x))


@serial
def tanh(x):
    """Through exp, which is several times faster than libm's tanh."""
    return f32(2) * sigmoid(f32(2) * x) - f32(1)


@expert("kernels")
@parallel
def bias_gelu(x, bias):
    out = np.empty_like(x)
    for i in prange(x.shape[0]):
        for j in range(x.shape[1]):
            y = x[i, j] + bias[j]
            out[i, j] = y * sigmoid(f32(2 * 0.7978845608028654) * (y + f32(0.044715) * y * y * y))
    return out


@expert("kernels")
@parallel
def lstm_cell(gates, cell):
    rows, width = cell.shape
    hidden, new_cell = np.empty_like(cell), np.empty_like(cell)
    for i in prange(rows):
        row = gates[i]
        for j in range(width):
            c = sigmoid(row[width + j]) * cell[i, j] + sigmoid(row[j]) * tanh(row[2 * width + j])
            new_cell[i, j] = c
            hidden[i, j] = sigmoid(row[3 * width + j]) * tanh(c)
    return hidden, new_cell


@serial
def normal_cdf(d):
    t = 1 / (1 + 0.2316419 * abs(d))
    poly = t * (0.31938153 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
    tail = 0.3989422804014327 * math.exp(-0.5 * d * d) * poly
    return 1 - tail if d > 0 else tail


@expert("kernels")
@parallel
def black_scholes(spot, strike, years, rate, vol):
    call, put = np.empty_like(spot), np.empty_like(spot)
    for i in prange(len(spot)):
        spread = vol * math.sqrt(years[i])
        d1 = (math.log(spot[i] / strike[i]) + (rate + 0.5 * vol * vol) * years[i]) / spread
        discounted = strike[i] * math.exp(-rate * years[i])
        call[i] = spot[i] * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
        put[i] = call[i] - spot[i] + discounted
    return call, put


@expert("kernels")
@parallel
def haversine(lat1, lon1, lat2, lon2):
    out = np.empty_like(lat1)
    for i in prange(len(out)):
        north, east = math.sin((lat2[i] - lat1[i]) / 2), math.sin((lon2[i] - lon1[i]) / 2)
        out[i] = 12742.0 * math.asin(math.sqrt(north * north + math.cos(lat1[i]) * math.cos(lat2[i]) * east * east))
    return out


@expert("kernels")
@parallel
def softmax(x):
    out = np.empty_like(x)
    for i in prange(x.shape[0]):
        largest, total = x[i, 0], f32(0)
        for j in range(x.shape[1]):
            largest = max(largest, x[i, j])
        for j in range(x.shape[1]):
            out[i, j] = math.exp(x[i, j] - largest)
            total += out[i, j]
        for j in range(x.shape[1]):
            out[i, j] /= total
    return out


@expert("kernels")
@parallel
def residual_layer_norm(x, residual, gain, bias):
    rows, width = x.shape
    out = np.empty_like(x)
    for i in prange(rows):
        total, squares = f32(0), f32(0)
        for j in range(width):
            out[i, j] = x[i, j] + residual[i, j]
            total += out[i, j]
        mean = total / f32(width)
        for j in range(width):
            squares += (out[i, j] - mean) * (out[i, j] - mean)
        scale = f32(1 / math.sqrt(squares / width + 1e-5))
        for j in range(width):
            out[i, j] = (out[i, j] - mean) * scale * gain[j] + bias[j]
    return out


@expert("kernels")
@parallel
def batch_norm_relu(x, gain, bias, running_mean, running_var):
    batch, channels, height, width = x.shape
    pixels = height * width
    count = batch * pixels
    planes = x.reshape(batch, channels, pixels)
    out = np.empty_like(planes)
    for c in prange(channels):
        total, squares = f32(0), f32(0)
        for n in range(batch):
            for p in range(pixels):
                total += planes[n, c, p]
        mean = total / f32(count)
        for n in range(batch):
            for p in range(pixels):
                squares += (planes[n, c, p] - mean) * (planes[n, c, p] - mean)
        running_mean[c] = 0.9 * running_mean[c] + 0.1 * mean
        running_var[c] = 0.9 * running_var[c] + 0.1 * squares / (count - 1)
        scale, shift = f32(gain[c] / math.sqrt(squares / count + 1e-5)), bias[c]
        for n in range(batch):
            for p in range(pixels):
                out[n, c, p] = max((planes[n, c, p] - mean) * scale + shift, f32(0))
    return out.reshape(x.shape), running_mean, running_var


@expert("kernels")
@parallel
def cosine_similarity(a, b):
    ab, aa, bb = f32(0), f32(0), f32(0)
    for i in prange(len(a)):
        ab += a[i] * b[i]
        aa += a[i] * a[i]
        bb += b[i] * b[i]
    return ab / np.sqrt(aa * bb)


@expert("kernels")
@parallel
def bucketize_add(x, boundaries, offset):
    """Searches advance a level at a time across a batch of keys, so that none waits on a branch."""
    out = np.zeros_like(offset)
    for batch in prange((len(x) + BATCH - 1) // BATCH):
        start = batch * BATCH
        keys, low, extra = x[start : start + BATCH], out[start : start + BATCH], offset[start : start + BATCH]
        length = len(boundaries)
        while length > 1:
            half = length >> 1
            for i in range(len(keys)):
                low[i] += half * (boundaries[np.uint64(low[i] + half - 1)] < keys[i])
            length -= half
        for i in range(len(keys)):
            low[i] += (boundaries[np.uint64(low[i])] < keys[i]) + extra[i]
    return out


@expert("kernels")
@parallel
def transpose_add(a, b):
    rows, cols = b.shape
    out = np.empty_like(b)
    for band in prange((rows + BLOCK - 1) // BLOCK):
        for left in range(0, cols, BLOCK):
            for i in range(band * BLOCK, min((band + 1) * BLOCK, rows)):
                for j in range(left, min(left + BLOCK, cols)):
                    out[i, j] = a[j, i] * f32(2) + b[i, j]
    return out


@expert("kernels")
@parallel
def gravity(position, mass):
    x, y, z = position[:, 0].copy(), position[:, 1].copy(), position[:, 2].copy()
    out = np.empty_like(position)
    for i in prange(len(mass)):
        ax, ay, az = 0.0, 0.0, 0.0
        for j in range(len(mass)):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            squared = dx * dx + dy * dy + dz * dz + 0.01
            weight = mass[j] / (squared * math.sqrt(squared))
            ax += weight * dx
            ay += weight * dy
            az += weight * dz
        out[i, 0], out[i, 1], out[i, 2] = ax, ay, az
    return out


@expert("kernels")
@parallel
def nearest_centroid(points, centroids):
    labels = np.empty(len(points), np.int64)
    for i in prange(len(points)):
        nearest, least = 0, np.inf
        for c in range(len(centroids)):
            distance = 0.0
            for d in range(points.shape[1]):
                distance += (points[i, d] - centroids[c, d]) ** 2
            if distance < least:
                nearest, least = c, distance
        labels[i] = nearest
    return labels


@parallel
def heat_step(old, new):
    for i in prange(1, old.shape[0] - 1):
        above, row, below, out = old[i - 1], old[i], old[i + 1], new[i]
        for j in range(old.shape[1] - 2):  # counting from zero spares the checks for negative indices
            out[j + 1] = row[j + 1] + 0.1 * (below[j + 1] + above[j + 1] + row[j + 2] + row[j] - 4 * row[j + 1])


@expert("kernels")
def heat_steps(u, steps):
    old, new = u, u.copy()
    for _ in range(steps):
        heat_step(old, new)
        old, new = new, old
    if old is not u:
        u[...] = old
    return u


# Programs with scalar loops


@expert("programs")
@parallel
def csr_matvec(data, indices, indptr, x):
    y = np.empty(len(indptr) - 1, data.dtype)
    for row in prange(len(y)):
        total = 0.0
        for k in range(indptr[row], indptr[row + 1]):
            total += data[k] * x[indices[k]]
        y[row] = total
    return y


@expert("programs")
@serial
def dynamic_time_warping(a, b, band):
    n, m = len(a), len(b)
    band = max(band, abs(n - m))
    cost = np.full((n + 1, m + 1), np.inf)
    cost[0, 0] = 0
    for i in range(1, n + 1):
        left = np.inf
        for j in range(max(1, i - band), min(m, i + band) + 1):
            left = (a[i - 1] - b[j - 1]) ** 2 + min(left, min(cost[i - 1, j], cost[i - 1, j - 1]))
            cost[i, j] = left
    path = np.empty((n + m, 2), np.int64)
    i, j, first = n, m, n + m
    while i > 0 and j > 0:
        first -= 1
        path[first, 0], path[first, 1] = i - 1, j - 1
        diagonal, up, left = cost[i - 1, j - 1], cost[i - 1, j], cost[i, j - 1]
        if diagonal <= min(up, left):
            i, j = i - 1, j - 1
        elif up <= left:
            i -= 1
        else:
            j -= 1
    return math.sqrt(cost[n, m]), path[first:]


@expert("programs")
@serial
def viterbi(obs, start, trans, emit):
    steps, states = len(obs), len(start)
    log_a, log_b = np.log(trans), np.log(np.ascontiguousarray(emit.T))
    back = np.zeros((steps, states), np.int64)
    score, best = np.log(start) + log_b[obs[0]], np.empty(states)
    for t in range(1, steps):
        best[:] = -np.inf
        for i in range(states):
            for j in range(states):
                candidate = score[i] + log_a[i, j]
                if candidate > best[j]:
                    best[j], back[t, j] = candidate, i
        for j in range(states):
            score[j] = best[j] + log_b[obs[t], j]
    path = np.empty(steps, np.int64)
    path[-1] = score.argmax()
    for t in range(steps - 2, -1, -1):
        path[t] = back[t + 1, path[t + 1]]
    return path, score.max()


@serial
def find(parent, i):
    while parent[i] != i:
        parent[i] = parent[parent[i]]
        i = parent[i]
    return i


@expert("programs")
@serial
def union_find(edges, n):
    parent, weight = np.arange(n), np.ones(n, np.int64)
    for e in range(len(edges)):
        a, b = find(parent, edges[e, 0]), find(parent, edges[e, 1])
        if a != b:
            if weight[a] < weight[b]:
                a, b = b, a
            parent[b] = a
            weight[a] += weight[b]
    is_root = parent == np.arange(n)
    label_of_root = np.cumsum(is_root) - 1
    labels = np.empty(n, np.int64)
    for i in range(n):
        labels[i] = label_of_root[find(parent, i)]
    return labels, weight[is_root]


@expert("fields")
@numba.njit(parallel=True)  # no fast math: the iteration is chaotic
def julia_scalar(image, cx, cy, limit):
    height, width = image.shape
    for row in prange(height):
        for col in range(width):
            x, y, n = -1.5 + 3.0 * col / width, -1.0 + 2.0 * row / height, 0
            while n < limit and x * x + y * y <= 4.0:
                x, y, n = x * x - y * y + cx, 2 * x * y + cy, n + 1
            image[row, col] = n
    return image


@expert("fields")
@serial
def edit_distance(a, b):
    row = np.arange(len(b) + 1)
    for i in range(len(a)):
        diagonal, left = i, i + 1
        for j in range(len(b)):
            above = row[j + 1]
            left = min(left + 1, min(above + 1, diagonal + (a[i] != b[j])))
            row[j + 1], diagonal = left, above
    return row[-1] if len(b) else len(a)


@expert("fields")
@serial
def cholesky(A):
    n = len(A)
    L = np.zeros_like(A)
    log_determinant = 0.0
    for i in range(n):
        for j in range(i + 1):
            remainder = A[i, j]
            for k in range(j):
                remainder -= L[i, k] * L[j, k]
            L[i, j] = remainder / L[j, j] if j < i else math.sqrt(remainder)
        log_determinant += 2 * math.log(L[i, i])
    return L, log_determinant
