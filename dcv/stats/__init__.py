"""The formulas behind intervals and comparisons: arrays in, numbers out.

Splits, replicates or rows lie along the last axis, and candidates along the one before it.
`levels` is one confidence level or a list; a list adds a last axis to the answer.
A NaN is a missing score: summaries use the rest, and a candidate with one never leads.
"""
