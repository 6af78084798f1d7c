"""From a study's record and outcomes to tables, intervals, comparisons and notes."""
