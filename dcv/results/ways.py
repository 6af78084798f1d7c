"""The methods by which trials on a partitioned table are fitted, and the notes that name them."""

from collections.abc import Iterator

from dcv.core.outcomes import ShortcutUse
from dcv.results.record import MAIN, Note
from dcv.results.view import View

EXACT = "solved exactly from sums over the partitions"
GATHERED = "fitted on training rows gathered on a worker"
STREAMED = "streamed through partial_fit, a partition at a time"
SUBSAMPLED = "fitted on at most max_train_rows of their training rows"
POISSON = Note(
    "poisson_weights",
    "The rows are partitioned, so each row or group was drawn a Poisson(1) number of times. "
    "Resamples differ a little in size, and from those of the same call in memory.",
)
_METHODS = {"exact": EXACT, "gathered": GATHERED, "streamed": STREAMED, "subsampled": SUBSAMPLED}


def fit_method_notes(view: View) -> Iterator[Note]:
    for code, method in _METHODS.items():
        if count := view.table(MAIN).shortcuts[ShortcutUse(method)]:
            yield Note(f"fit_{code}", f"{count:,} trials were {method}.", count=count)
