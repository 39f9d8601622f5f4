"""Programs with what people put around their arithmetic: data frames, dates, records, text, `try` and progress bars.

Some of them compile only in part, so `bench.survey` times them at default settings.
"""

import array
import io
import math

import numpy as np
import pandas as pd
import scipy.sparse
from scipy import integrate, special
from tqdm import tqdm

from bench.cases.registry import registrar, size

PROGRAMS = []
program = registrar(PROGRAMS)


def walk(rng, n):
    return 100 * np.exp(np.cumsum(rng.normal(0, 0.002, n)))


def hourly(rng, n):
    return pd.Series(walk(rng, n), pd.date_range("2020-01-01", periods=n, freq="h"))


def log_lines(rng, n):
    return [f"u{i}\tpage\t{v if v % 3 else ''}\tok" for i, v in enumerate(rng.integers(0, 9999, n).tolist())]


def particles(rng, n):
    p = np.zeros(n, dtype=[("x", "f8"), ("v", "f8"), ("m", "f8")])
    p["x"], p["v"], p["m"] = rng.random((3, n)) + 0.5
    return p


def sparse(rng, n):
    return scipy.sparse.random_array((n, n), density=min(1, 8 / n), format="csr", rng=rng)


def some_singular(rng, n):
    systems = rng.random((n, 3, 3)) + 2 * np.eye(3)
    systems[::50] = 0
    return systems, rng.random((n, 3))


def graph(rng, n):
    return dict(enumerate(rng.integers(0, n, (n, 4)).tolist())), 0


@program(lambda rng, k: tuple(rng.random((2, size(2000, k), 50))))
def rank_correlation_by_row(a, b):
    out = np.empty(len(a))
    n = a.shape[1]
    for r in range(len(a)):
        gap = np.argsort(np.argsort(a[r])) - np.argsort(np.argsort(b[r]))
        out[r] = 1 - 6 * np.sum(gap**2) / (n**3 - n)
    return out


@program(lambda rng, k: (np.round(walk(rng, 60 + size(4000, k)), 1), 51))
def rolling_median(x, width):
    out = np.full(len(x), np.nan)
    for i in range(width, len(x) + 1):
        out[i - 1] = np.median(x[i - width : i])
    return out


@program(lambda rng, k: (3, 1_000_000, size(20_000, k)))
def legacy_binomial_chain(seed, people, days):
    np.random.seed(seed)
    sick = np.empty(days, dtype=np.int64)
    now = 100
    for d in range(days):
        now = now + np.random.binomial(people - now, 0.001) - np.random.binomial(now, 0.1)
        sick[d] = now
    return sick


@program(lambda rng, k: (size(300_000, k),))
def digits_by_str(n):
    total = 0
    for i in range(n):
        total += len(str(i))
    return total


@program(lambda rng, k: (log_lines(rng, size(100_000, k)),))
def split_log_lines(lines):
    total = 0
    for line in lines:
        fields = line.split("\t")
        if fields[2]:
            total += int(fields[2])
    return total


@program(lambda rng, k: ({tuple(key): (1, 2, 0.5) for key in rng.integers(0, 9999, (size(100_000, k), 3)).tolist()},))
def callers_tuple_key_dict(table):
    total = 0.0
    for key in table:
        total += table[key][2]
    return total


@program(lambda rng, k: ([rng.random((n, 2)) for n in rng.integers(3, 30, size(3000, k))],))
def many_small_arrays(tracks):
    lengths = np.empty(len(tracks))
    for i, track in enumerate(tracks):
        lengths[i] = np.sqrt((np.diff(track, axis=0) ** 2).sum(axis=1)).sum()
    return lengths


@program(lambda rng, k: (pd.Series(walk(rng, size(15_000, k))), 0.01))
def series_turning_points(prices, move):
    marks = np.zeros(len(prices), dtype=np.int8)
    last, at, trend = prices[0], 0, 1
    for t in range(1, len(prices)):
        change = trend * (prices[t] / last - 1)
        if change < -move:
            marks[at] = trend
            trend, last, at = -trend, prices[t], t
        elif change > 0:
            last, at = prices[t], t
    return marks


@program(lambda rng, k: (pd.DataFrame(rng.random((size(150_000, k), 2)), columns=["rate", "paid"]),))
def frame_recurrence(frame):
    rate = frame["rate"].to_numpy()
    paid = frame["paid"].to_numpy()
    balance = np.zeros(len(frame))
    for i in range(1, len(frame)):
        balance[i] = balance[i - 1] * rate[i] + paid[i]
    return balance


@program(lambda rng, k: (np.datetime64("2020-01-01", "s") + np.cumsum(rng.integers(0, 2500, size(30_000, k))),))
def sessions_from_times(times):
    gaps = np.diff(times)
    session = np.zeros(len(times), dtype=np.int64)
    for i in range(len(gaps)):
        session[i + 1] = session[i] + (gaps[i] > np.timedelta64(30, "m"))
    return session


@program(lambda rng, k: (particles(rng, size(15_000, k)), 0.01))
def structured_particles(p, dt):
    for i in range(len(p)):
        p[i]["v"] -= dt * p[i]["x"] / p[i]["m"]
        p[i]["x"] += dt * p[i]["v"]
    return p["x"].sum()


@program(lambda rng, k: (sparse(rng, size(20_000, k)), 100))
def sparse_power_iteration(a, rounds):
    v = np.ones(a.shape[0])
    for _ in range(rounds):
        v = 0.85 * (a @ v) + 0.15
        v /= np.abs(v).sum()
    return v


@program(lambda rng, k: (rng.poisson(9, size(20_000, k)), rng.random(size(20_000, k)) + 8))
def likelihood_with_gammaln(counts, rates):
    total = 0.0
    for i in range(len(counts)):
        total += counts[i] * np.log(rates[i]) - rates[i] - special.gammaln(counts[i] + 1)
    return total


def prey_and_predator(t, y, grow, eat):
    prey, hunters = y
    return [prey * (grow - eat * hunters), hunters * (eat * prey - 1.0)]


@program(lambda rng, k: (150.0 * k,))
def whole_solve_ivp(end):
    return integrate.solve_ivp(prey_and_predator, (0, end), [2.0, 1.0], args=(1.1, 0.4), rtol=1e-6).y[:, -1]


@program(lambda rng, k: (rng.random((size(200, k), 2)), rng.random((200, 3))))
def loop_with_tqdm(stations, sources):
    field = np.zeros(len(stations))
    for i in tqdm(range(len(stations)), disable=True):
        for j in range(len(sources)):
            field[i] += sources[j, 2] / (1 + math.hypot(stations[i, 0] - sources[j, 0], stations[i, 1] - sources[j, 1]))
    return field


def quicksort(a, lo, hi):
    if hi <= lo:
        return
    pivot, i, j = a[(lo + hi) // 2], lo, hi
    while i <= j:
        while a[i] < pivot:
            i += 1
        while pivot < a[j]:
            j -= 1
        if i <= j:
            a[i], a[j] = a[j], a[i]
            i, j = i + 1, j - 1
    quicksort(a, lo, j)
    quicksort(a, i, hi)


@program(lambda rng, k: (rng.random(size(15_000, k)),))
def recursive_quicksort(a):
    quicksort(a, 0, len(a) - 1)


@program(lambda rng, k: some_singular(rng, size(5000, k)))
def try_singular_solve(systems, sides):
    out = np.zeros_like(sides)
    for i in range(len(systems)):
        try:
            out[i] = np.linalg.solve(systems[i], sides[i])
        except np.linalg.LinAlgError:
            out[i] = np.nan
    return out


class Neuron:
    def __init__(self, drive):
        self.drive = drive
        self.state = np.zeros(2)
        self.slope = np.zeros(2)

    def advance(self, dt):
        v, w = self.state
        self.slope[0] = v - v**3 / 3 - w + self.drive
        self.slope[1] = 0.08 * (v + 0.7 - 0.8 * w)
        self.state += dt * self.slope


@program(lambda rng, k: ([Neuron(d) for d in rng.random(size(200, k)).tolist()], 80))
def list_of_objects(cells, steps):
    mean = np.zeros(steps)
    for t in range(steps):
        for cell in cells:
            cell.advance(0.05)
            mean[t] += cell.state[0]
    return mean / len(cells)


@program(lambda rng, k: graph(rng, size(20_000, k)))
def callers_dict_of_lists(neighbours, start):
    depth = {start: 0}
    todo = [start]
    while todo:
        node = todo.pop()
        for other in neighbours[node]:
            if other not in depth or depth[other] > depth[node] + 1:
                depth[other] = depth[node] + 1
                todo.insert(0, other)
    return len(depth), max(depth.values())


@program(lambda rng, k: (hourly(rng, size(100_000, k)),))
def monthly_drawdown(prices):
    peak, worst = np.zeros(len(prices)), np.zeros(len(prices))
    for i, price in enumerate(prices):
        peak[i] = max(price, peak[i - 1]) if i else price
        worst[i] = price / peak[i] - 1
    return pd.Series(worst, prices.index).resample("MS").min()


@program(
    lambda rng, k: (pd.DataFrame(rng.random((size(1_500_000, k), 3)), columns=["temperature", "humidity", "wind"]),)
)
def heat_index(weather):
    t, h = weather["temperature"], weather["humidity"]
    vapour = h * 6.105 * np.exp(17.27 * t / (237.7 + t))
    felt = t + 0.33 * vapour - 0.7 * np.sqrt(weather.wind**2 + 0.01) - 4
    return felt.where(t > 0.2, t) * 1.8 + 32


@program(lambda rng, k: (rng.random((200, 200)), size(400, k), 50, io.StringIO()))
def diffuse_with_snapshots(u, steps, every, report):
    for step in range(steps):
        u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
        if step % every == 0:
            report.write(f"{step},{u.max():.3f}\n")
    return report.getvalue()


@program(lambda rng, k: (rng.random(5000), rng.random(size(100_000, k)), array.array("q")))
def anneal_with_a_log(cost, draws, log):
    state, best = 0, cost[0]
    for i in range(len(draws)):
        trial = (state + 1 + int(draws[i] * 7)) % len(cost)
        if cost[trial] < cost[state] + draws[i - 1] * 0.3:
            state = trial
        if cost[state] < best:
            best = cost[state]
            log.extend((i, state))
    return best, len(log)


@program(lambda rng, k: ("".join(rng.choice(list("ACGT"), size(500_000, k))),))
def count_codons(genome):
    found = 0
    for i in range(len(genome) - 2):
        if genome[i : i + 3] == "ACG":
            found += 1
    return found


# Poor candidates, which must not lose


def orders(rng, n):
    pairs = zip(rng.integers(0, 50, n).tolist(), rng.random(n).tolist(), strict=True)
    return [{"id": k, "city": f"city {city}", "amount": amount} for k, (city, amount) in enumerate(pairs)]


@program(lambda rng, k: (orders(rng, size(20_000, k)),))
def totals_by_city(rows):
    totals = {}
    for row in rows:
        totals[row["city"]] = totals.get(row["city"], 0.0) + row["amount"]
    return totals


@program(lambda rng, k: (orders(rng, size(20_000, k)), 500))
def first_matching_record(rows, wanted):
    for row in rows:
        if row["id"] == wanted:
            return row["amount"]
    return None


@program(lambda rng, k: (orders(rng, size(5000, k)),))
def records_from_records(rows):
    return [{"id": row["id"], "net": 0.8 * row["amount"]} for row in rows]
