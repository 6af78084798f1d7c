"""Signs that a study's scores may mislead. Each has a stable code, a sentence and what to do.

The checks read bounded samples of the features, and pass over the target a few times at most.
"""
