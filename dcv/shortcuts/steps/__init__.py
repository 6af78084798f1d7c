"""Transformers in the middle of a pipeline: many settings from one fit."""
