"""Records, ids, limits, errors and folds of the log. No I/O, and no imports from the rest of Turngate."""
