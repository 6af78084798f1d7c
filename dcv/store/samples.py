"""The stored form of trials' sampled responses: a few large arrays, in place of one for each."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from dcv.worker.sample import SampledRows
from dcv.worker.scoring import Responses


class SampleBlock(NamedTuple):
    """Responses of one form on the same sampled rows, with a first axis for their trials."""

    cells: np.ndarray  # flat positions in the table
    responses: Responses
    rows: SampledRows


def sample_blocks(table: np.ndarray) -> list[SampleBlock]:
    """Join the cells of a table of samples."""
    alike: dict[Any, dict[int, Any]] = defaultdict(dict)
    for position, cell in enumerate(table.flat):
        if cell is not None:
            (by_method, classes), rows = cell
            form = ((method, _form(each)) for method, each in by_method.items())
            alike[id(rows), id(classes), *form][position] = cell
    blocks = []
    for cells in alike.values():
        (methods, classes), rows = next(iter(cells.values()))
        joined = {m: _stacked([own.by_method[m] for own, _ in cells.values()]) for m in methods}
        blocks.append(SampleBlock(np.array(list(cells)), Responses(joined, classes), rows))
    return blocks


def _form(response: Any) -> Any:
    return (response.shape, response.dtype) if isinstance(response, np.ndarray) else list


def _stacked(responses: list[Any]) -> Any:
    """Stack arrays. A response for several targets is a list of them, and stays one."""
    return np.stack(responses) if isinstance(responses[0], np.ndarray) else responses


def fill_samples(table: np.ndarray, blocks: Iterable[SampleBlock]) -> None:
    """Put back the cells that `sample_blocks` joined."""
    for cells, (joined, classes), rows in blocks:
        for at, position in enumerate(cells.tolist()):
            by_method = {method: each[at] for method, each in joined.items()}
            table[divmod(position, table.shape[1])] = Responses(by_method, classes), rows
