"""The types, limits and errors that all packages share. No I/O, and no imports from the rest of Turngate."""
