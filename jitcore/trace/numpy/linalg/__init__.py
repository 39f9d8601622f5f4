"""Products, contractions, convolutions, norms and small linear systems."""
