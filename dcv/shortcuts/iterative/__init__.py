"""Lasso and logistic regression: linear models that are solved step by step."""
