"""Small tools that know nothing of compilers. It imports nothing else of jitcore."""
