"""The `dcv` command. Its commands import what is heavy only once they run."""
