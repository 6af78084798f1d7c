"""Plots of a study's results, and the HTML report."""
