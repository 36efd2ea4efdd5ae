"""Private: all that a board needs to run and time a bundle.

SSH sends this package and `core` alone, so it uses only Python 3.8's standard library, numpy, the
board's runtime and relative imports.
"""
