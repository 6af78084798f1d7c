"""Which trials to run next. A strategy asks and is told; it never runs anything itself."""
