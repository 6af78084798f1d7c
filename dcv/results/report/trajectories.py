"""Pictures that follow candidates from split to split: through time, or through a race."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from bokeh.models import FixedTicker

from dcv.results.display import cell
from dcv.results.report.canvas import (
    ACCENT,
    BLUE,
    GREY,
    SERIES,
    Picture,
    add_legend,
    add_tips,
    canvas,
    name_ticks,
    source,
)
from dcv.results.report.leaderboard import best_first, finite, metric_label, winner
from dcv.results.view import MetricScores

_MOST_RUNNERS, _MOST_STEPS = 300, 100
_MOST_WINDOWS = 1000

# The candidate that it ends as, how far it had come at each step, and its score by then.
Course = tuple[int, np.ndarray, np.ndarray]


def windows(board: MetricScores, levels: Sequence[float]) -> Picture:
    view, design = board.view, board.view.record.design
    names = design.window_starts or range(design.n_splits)
    plot = canvas(
        "start of the test window" if design.window_starts else "split", metric_label(board)
    )
    name_ticks(plot.xaxis[0], names, 7)
    splits = np.arange(0, design.n_splits, -(-design.n_splits // _MOST_WINDOWS))
    items = []
    for number, colour in zip(best_first(board), SERIES, strict=False):
        name, scores = view.names[number], finite(board.scores[number, splits])
        tips = (f"{name}, {names[n]}: {cell(s)}" for n, s in zip(splits, scores, strict=True))
        data = source(tips, split=splits, score=scores)
        items.append((name, plot.line("split", "score", source=data, color=colour, line_width=2)))
        size = 7 if len(splits) < 50 else 2
        add_tips(plot, plot.scatter("split", "score", source=data, color=colour, size=size))
    add_legend(plot, items)
    which = f" for the best {len(items)} candidates" * (len(items) < len(view.names))
    return Picture(plot, f"The score on each test window{which}.")


def race(board: MetricScores, levels: Sequence[float]) -> Picture:
    view, best = board.view, winner(board)
    if view.record.first_contender:
        # scikit-learn's halving lists a candidate again for each round, with its resource last.
        resource = list(view.record.params[0])[-1]
        courses = _by_resource(board, resource)
        plot = canvas(resource, metric_label(board), 380, x_axis_type="log")
        plot.xaxis.ticker = FixedTicker(ticks=sorted({p[resource] for p in view.record.params}))
        plot.xaxis.formatter.min_exponent = 9
    else:
        courses = _by_splits(board)
        plot = canvas("splits scored", f"mean {metric_label(board)}", 380)
        plot.xaxis.ticker.min_interval = 1
    fates = {"dropped": GREY, "went the distance": BLUE, "winner": ACCENT}
    met: dict[str, list[Course]] = {fate: [] for fate in fates}
    for course in courses[:_MOST_RUNNERS]:
        lasted = "went the distance" if board.eligible[course[0]] else "dropped"
        met["winner" if course[0] == best else lasted].append(course)
    items = []
    for fate in filter(met.__getitem__, fates):
        numbers, steps, scores = zip(*met[fate], strict=True)
        colour, is_out = fates[fate], fate == "dropped"
        width = 3 if fate == "winner" else 1.2
        plot.multi_line(list(steps), list(scores), color=colour, line_width=width, alpha=0.7)
        tips = (f"{view.names[n]}: {cell(float(board.estimates[n]))}" for n in numbers)
        data = source(tips, x=[each[-1] for each in steps], y=[each[-1] for each in scores])
        marker = "x" if is_out else "circle"
        ends = plot.scatter(
            "x", "y", source=data, marker=marker, color=colour, size=8, line_width=2
        )
        add_tips(plot, ends)
        items.append((fate if fate == "winner" else f"{fate} ({len(numbers)})", ends))
    add_legend(plot, items[::-1])
    caption = "Each line is a candidate's score so far. A cross marks where it dropped out."
    if len(courses) > _MOST_RUNNERS:
        caption += f" These are the {_MOST_RUNNERS} of {len(courses):,} that came furthest."
    return Picture(plot, caption)


def _by_splits(board: MetricScores) -> list[Course]:
    courses = []
    for number in best_first(board).tolist():
        scores = board.scores[number]
        if len(splits := np.flatnonzero(np.isfinite(scores))):
            means = scores[splits].cumsum() / np.arange(1, len(splits) + 1)
            steps = np.linspace(0, len(splits) - 1, min(len(splits), _MOST_STEPS)).astype(int)
            courses.append((number, splits[steps] + 1, means[steps]))
    return courses


def _by_resource(board: MetricScores, resource: str) -> list[Course]:
    params, rounds = board.view.record.params, defaultdict(list)
    for number, each in enumerate(params):
        rounds[repr({**each, resource: None})].append(number)
    best, estimates = winner(board), finite(board.estimates)
    return [
        (
            best if best in own else own[-1],
            np.array([params[n][resource] for n in own]),
            estimates[own],
        )
        for own in sorted(rounds.values(), key=lambda own: -own[-1])
    ]
