"""The calls of the `dcv` door: each says which trials it wants, and hands back `Results`."""
