"""The embedded cluster of local workers."""
