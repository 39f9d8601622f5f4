"""What compiled code needs to draw the very numbers that NumPy and Python would.

Single numbers and short arrays are drawn without calling Python, from the generator itself and with NumPy's own C
functions. To the compiler such a draw is an ordinary library call. Only its site knows the shorter way, and it takes
the longer one whenever the arguments are unusual, so every error is NumPy's.

Long arrays are drawn by the program's own loops. `pcg64`, `twister_state` and `ziggurats` give them states and tables.

Of `runtime` it may import `entry`, `native`, `platform` and `calling`.
"""
