"""TEMPORARY: forwards to `dcv.results.report.sentences` until its importers are renamed."""

from dcv.results.report.sentences import against_winner
from dcv.results.report.sentences import answer_sentences as answer
from dcv.results.report.sentences import how_to_read as reading

__all__ = ["against_winner", "answer", "reading"]
