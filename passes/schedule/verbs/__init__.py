"""The verbs of the schedule language, one a file. `registry` lists them."""
