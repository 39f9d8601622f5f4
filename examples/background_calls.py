"""Several calls at once, awaited with asyncio."""

import asyncio

import jitcore


@jitcore.jit(strict=True)
def orbit_mean(rate, steps):
    x, total = 0.25, 0.0
    for _ in range(steps):
        x = rate * x * (1 - x)
        total += x
    return total / steps


async def main():
    rates = [2.0, 3.2, 3.9]
    means = await asyncio.gather(*(asyncio.wrap_future(orbit_mean.submit(rate, 10**6)) for rate in rates))
    assert abs(means[0] - 0.5) < 1e-5
    print(dict(zip(rates, means, strict=True)))


if __name__ == "__main__":
    asyncio.run(main())
