"""Time loops, one for each thing that a persistent launch must do. Each takes a vector and a number of steps."""

import math
import types

import numpy as np

TOLERANCE = 1e-9


def in_place(u, steps):
    for _ in range(steps):
        u[1:-1] = 0.3 * (u[:-2] + u[2:]) + 0.4 * u[1:-1]
        u[0] = u[1]
        u[-3:] = u[:3]


def swapped(u, steps):
    v = u.copy()
    for _ in range(steps):
        v[1:-1] = 0.5 * (u[:-2] + u[2:])
        u, v = v, u
    return u, v


def leapfrog(u, steps):
    old = u
    for _ in range(steps):
        old, u = u, 2 * u - old + 0.1 * (np.roll(u, 1) - u)
    return old, u


def until_still(u, steps):
    change, made = 1.0, 0
    while change > TOLERANCE and made < steps:
        new = (u + np.roll(u, 1)) / 2
        change, u, made = np.abs(new - u).max(), new, made + 1
    return u, change, made


def returns_midway(u, steps):
    for step in range(2 * steps):
        u = np.roll(u, 1) + 1
        if u[0] > steps:
            return u[1:], step
    return None


def breaks(u, steps):
    for step in range(2 * steps):  # noqa: B007
        u += 1
        if u[3] > steps:
            break
        u[1:] = (u[1:] + u[:-1]) / 2
    return step


def source_and_probe(u, steps):
    probe, t = np.zeros(steps), 0.0
    for step in range(steps):
        u[1:] = (u[1:] + u[:-1]) / 2
        t += 0.1
        u[5] += math.sin(t) + math.exp(-step / 7)
        probe[step] = u[9]
    return probe


def snapshots(u, steps):
    kept = []
    for step in range(steps):
        u = np.roll(u, 1) * 0.9
        if step % 5 == 2:
            kept.append(u[2:])
        u = u + np.roll(u, -1) * 0.1
    return kept, u


def history(u, steps):
    firsts = []
    for _ in range(steps):
        u[1:] = (u[1:] + u[:-1]) / 2
        firsts.append(u[4])
    return firsts


def inner_sweeps(u, steps):
    for step in range(steps):
        for _ in range(9 if len(u) > 50 else 2):
            u = (u + np.roll(u, 1)) / 2
        if step % 2:
            u = u + u[::-1]
            u /= 2
    return u


def shrinking_temporary(u, steps):
    for k in range(min(steps, len(u))):
        u[k:] = u[k:][::-1] + 1


def shrinking(u, steps):
    for _ in range(steps):
        u = (u[1:] + u[:-1]) / 2
    return u


def growing(u, steps):
    for _ in range(steps):
        u = np.concatenate([u[: min(len(u), 9)], u / 2])
    return u


def attributes(u, steps, state):
    state.u = u
    for _ in range(steps):
        state.flux = state.u - np.roll(state.u, 1)
        state.u = state.u - 0.5 * state.flux
        state.count += 1
        if state.u[state.count * state.stride] < 0:
            raise ValueError("negative")


def gathers(u, steps, index):
    for _ in range(steps):
        u += 1
        u[:] = u[index]
        index += 1


LOOPS = [
    in_place,
    swapped,
    leapfrog,
    until_still,
    returns_midway,
    breaks,
    source_and_probe,
    snapshots,
    history,
    inner_sweeps,
    shrinking_temporary,
    shrinking,
    growing,
]


def vector(length):
    return np.random.default_rng(0).random(length)


def state(stride):
    return types.SimpleNamespace(u=None, flux=None, count=0, stride=stride)
