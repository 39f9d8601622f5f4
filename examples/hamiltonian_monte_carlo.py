"""Sample a hierarchical model by Hamiltonian Monte Carlo. The whole chain, gradients and all, is one compiled call."""

import numpy as np
from scipy import stats

import jitcore


def log_posterior(q, group, y):
    mean, spread, effects = q[0], np.exp(q[1]), q[2:]
    prior = stats.norm.logpdf(q[:2], 0, 5).sum() + stats.norm.logpdf(effects, mean, spread).sum()
    return prior + stats.norm.logpdf(y, effects[group]).sum()


@jitcore.jit(strict=True)
def sample(q, group, y, rng, count, step=0.1):
    evaluate = jitcore.value_and_grad(log_posterior)
    chain = np.empty((count, len(q)))
    level, slope = evaluate(q, group, y)
    for k in range(count):
        momentum = rng.normal(size=len(q))
        threshold = level - momentum @ momentum / 2 - rng.exponential()
        proposal, new_level, new_slope = q, level, slope
        for _ in range(rng.integers(5, 15)):
            momentum = momentum + step / 2 * new_slope
            proposal = proposal + step * momentum
            new_level, new_slope = evaluate(proposal, group, y)
            momentum = momentum + step / 2 * new_slope
        if new_level - momentum @ momentum / 2 > threshold:
            q, level, slope = proposal, new_level, new_slope
        chain[k] = q
    return chain


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    effects, group = rng.normal(3, 2, 20), np.arange(400) % 20
    chain = sample(np.ones(22), group, rng.normal(effects[group]), rng, 2000)[500:]
    mean, spread = chain[:, 0].mean(), np.exp(chain[:, 1]).mean()
    print(f"mean {mean:.2f} and spread {spread:.2f}")
    np.testing.assert_allclose([mean, spread], [effects.mean(), effects.std(ddof=1)], atol=0.25)
