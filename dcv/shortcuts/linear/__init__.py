"""Ridge and least squares: many penalties, splits and targets from a few sums of products."""
