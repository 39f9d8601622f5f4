"""Functions with control flow and writes, each with arguments at which it is smooth."""

import math

import numpy as np

from tests.autodiff.differences import sample

PROGRAMS = {}


def program(*args):
    def register(fn):
        PROGRAMS[fn.__name__] = fn, args
        return fn

    return register


@program(1.3, 0.7)
def python_floats(x, y):
    return math.sin(x) * y / (1 + x**y) + max(x, y) + abs(-y)


@program(sample(5), 2.0)
def exponent_with_a_shortcut(x, p):
    return np.sum(x**p)


@program(sample(5), 1)
def branches(x, mode):
    y = x * x
    if x[0] > x[1] or mode > 3:
        y = np.exp(y)
        z = x[2]
    elif mode:
        y[1:] *= x[:-1]
        z = y[3] * x[0]
    else:
        return x.sum()
    return z * np.sum(y * y)


@program(sample(5), 0)
def branch_that_writes(x, mode):
    y = np.sin(x)
    first = np.sum(y * y)
    if mode == 0:
        y *= y
    return first * np.sum(y * x)


@program(sample(30))
def scalar_sum(x):
    total = 0
    for i in range(1, len(x)):
        if x[i] > 1:
            total += x[i] * x[i - 1]
    return total


@program(sample(30), 0.4)
def recurrence(x, decay):
    y = np.empty_like(x)
    y[0] = x[0]
    for i in range(1, len(x)):
        y[i] = decay * np.tanh(y[i - 1]) + x[i]
    return np.sum(y * y)


@program(sample(6, 5), 3)
def gauss_seidel(u, sweeps):
    u = u.copy()
    for _ in range(sweeps):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                if u[i, j] > 0.8:
                    u[i, j] = 0.5 * np.sqrt(u[i - 1, j] * u[i + 1, j] + u[i, j - 1] * u[i, j + 1])
    return np.sum(u**3)


@program(sample(4, 4) + 4 * np.eye(4), 4)
def cholesky(a, n):
    a = a.copy()
    for k in range(n):
        a[k, k] = np.sqrt(a[k, k])
        a[k + 1 :, k] /= a[k, k]
        for j in range(k + 1, n):
            a[j:, j] -= a[j:, k] * a[j, k]
    return np.sum(np.log(np.diag(a)))


@program(sample(3, 3), sample(6, 3), 6)
def recurrent_network(weights, inputs, steps):
    states = np.zeros((steps + 1, 3))
    for t in range(steps):
        states[t + 1] = np.tanh(0.3 * weights @ states[t] + inputs[t])
    return np.sum(states**2)


@program(sample(4), 0.1, 5)
def rebinding(x, dt, steps):
    v = np.zeros_like(x)
    for _ in range(steps):
        v = v - dt * np.sin(x)
        x = x + dt * v
    return np.sum(x * v)


@program(sample(4), 0.1, 5)
def updates_in_place(x, dt, steps):
    x, v = x.copy(), np.zeros_like(x)
    for _ in range(steps):
        v -= dt * np.sin(x)
        x += dt * v
    return np.sum(x * v)


@program(sample(4), 0)
def loop_that_never_runs(x, steps):
    y = x
    for _ in range(steps):
        y = y * x
    return np.sum(y * y)


@program(sample(4), 3)
def last_iteration_counts(x, steps):
    y = 0.0 * x[0]
    for i in range(steps):
        y = x[i] * x[i + 1]
    return y


@program(sample(7), 5)
def swapped_buffers(x, steps):
    u, v = x * 1, x * x
    before = np.sum(u * v)
    for _ in range(steps):
        v[1:-1] = u[1:-1] + 0.1 * u[2:] * u[:-2]
        u, v = v, u
    return before * np.sum(u * v)


@program(sample(6), 0.45, 4)
def shrinking(values, p, steps):
    for _ in range(steps):
        values = np.sqrt(p * values[1:] + (1 - p) * values[:-1])
    return values.sum()


@program(sample(8), 3)
def strided_state(x, steps):
    y = x[::2]
    for _ in range(steps):
        y = (y * x[1::2])[::-1]
    return np.sum(y * y)


@program(sample(3) + 1)
def newton(a):
    x = a.copy()
    while np.abs(x * x - a).max() > 1e-14:
        x -= (x * x - a) / (2 * x)
    return x.sum()


@program(sample(20))
def early_exit(x):
    total = 1.0
    for i in range(len(x)):
        total *= x[i] + 0.5
        if total > 6:
            break
    return total


@program(sample(4), 12)
def list_of_numbers(x, steps):
    history = []
    for _ in range(steps):
        x = np.sin(x)
        history.append(np.sum(x * x))
    return np.sum(np.array(history) ** 2)


@program(sample(2, 2), 3)
def lists_in_a_while_loop(x, stop):
    states, times, time = [x], [], 0.0
    while time < stop:
        time += 0.5 + x[0, 0] / 9
        if (x := np.sin(states[-1]) + x / 2)[0, 1] > 1:
            times.append(time)
        states.append(x)
    return np.sum(np.array(states) ** 2) + sum(times)


@program(sample(3), 4)
def ragged_list_in_a_branch(x, count):
    parts = [np.cos(x)]
    if x[0] > 0:
        for i in range(count):
            parts.append(np.sin(x[: i % 3 + 1] * i))
    return np.sum(np.concatenate(parts) ** 2)


@program(sample(2, 2), 3)
def write_to_a_chosen_row(x, mode):
    m = x * 2
    first = np.sum(m**3)
    row = m[1] if mode > 2 else x[0] * 3
    row[0] = 5
    return first + np.sum(row * row)


@program(sample(5), np.array([0, 3, 3, 1, 3]))
def repeated_stores(x, where):
    y = x * x
    y[where] = y * x
    return np.sum(y * y * x)


@program(sample(5, 2), np.array([0, 3, 3, 1, 3]))
def unbuffered_additions(x, where):
    y = np.sin(x)
    np.add.at(y, where, x * x)
    np.multiply.at(y, where, x)
    return np.sum(y * y)


@program(sample(6), np.array([0, 3, 3, 1, 3, 0]), 6)
def histogram_loop(x, where, n):
    y = np.ones(4)
    for i in range(n):
        y[where[i]] *= x[i] + y[0]
    return np.sum(y * y)


@program(sample(3, 4))
def masked_update(x):
    y = x.copy()
    y[y > 1] = y[y > 1] ** 2
    y[y < 0.7] = 0
    return np.sum(y * x)


@program(sample(6))
def overlapping_update(x):
    y = x * x
    y[1:] *= y[:-1]
    y[::2] = y[::-2]
    return np.sum(y * x)


@program(sample(3, 4))
def write_after_reshape(x):
    y = (x * x).ravel()
    first = np.sum(y**2)
    y[::3] = 2
    return first * np.sum(y**3)


@program(sample(4))
def index_array_is_overwritten(x):
    where = np.array([0, 1, 1])
    first = np.sum(x[where] ** 2)
    where[:] = 3
    return first * np.sum(x[where])


@program(sample(5), sample(5, seed=1))
def constants_from_a_library(x, y):
    return np.sum(x[np.argsort(x)] * y)
