"""The local cluster of local workers."""
