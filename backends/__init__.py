"""Code generators: from scheduled loop IR to machine code."""
