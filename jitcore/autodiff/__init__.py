"""Differentiation and batching of array IR: `gradient.pull_back`, `forward.push_forward` and `batching.batch`.

`normalize` prepares a region, `activity` finds what carries a derivative in it, and `derivatives` has each element-wise
op's formula. `reverse` sweeps the region, and `rules` reverses the other ops. The result is array IR again, so it goes
through the same passes as the user's code, and can itself be transformed. It may import only `ir`.
"""
