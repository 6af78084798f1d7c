"""Trees and forests: every size and shape from one grown model."""
