"""Models and providers: their names, settings and quirks."""
