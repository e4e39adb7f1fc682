"""One interface to every runtime, and its translation to Jan's vocabulary."""
