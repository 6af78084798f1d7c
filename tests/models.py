"""Estimators that tell what was done to them, or misbehave on request."""

import ctypes
import os
import signal
import subprocess
import time
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin


def note(log, *words):
    if log is not None:
        with open(log, "a") as file:
            file.write(" ".join(map(str, (os.getpid(), *words))) + "\n")


def read_log(log):
    """A list of words for each event; the first is the process."""
    return [line.split() for line in Path(log).read_text().splitlines()] if log.exists() else []


class FussyWarning(UserWarning):
    def __init__(self, *, level):
        super().__init__(f"fussing at level {level}")
        self.level = level


class FussyError(Exception):
    def __init__(self, what, why):
        super().__init__(f"{what}: {why}")
        self.what = what


class Probe(RegressorMixin, BaseEstimator):
    """Predicts its training mean plus `shift`, after doing what `act` says."""

    def __init__(self, shift=0.0, act="fit", seconds=0.0, log=None):
        self.shift = shift
        self.act = act
        self.seconds = seconds
        self.log = log

    def fit(self, X, y):
        note(self.log, "begin", self.shift, self.act, np.sum(y))
        time.sleep(self.seconds)
        if self.act == "raise":
            raise FussyError("no fit", "asked to fail")
        if self.act == "warn":
            warnings.warn(FussyWarning(level=3), stacklevel=1)
        if self.act == "segfault":
            ctypes.string_at(0)
        if self.act == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.act == "hang":
            time.sleep(600)
        if self.act == "hold_gil":
            ctypes.PyDLL(None).sleep(600)
        if self.act == "swallow_interrupt":
            with suppress(KeyboardInterrupt):
                signal.raise_signal(signal.SIGINT)
        if self.act == "hang_in_child":
            child = subprocess.Popen(["sleep", "600"])
            note(self.log, "child", child.pid)
            child.wait()
        if self.act == "hog":
            self.ballast_ = np.ones(2**27)
            time.sleep(600)
        self.mean_ = np.mean(y) + self.shift + (np.random.random() if self.act == "draw" else 0)
        self.pid_ = os.getpid()
        note(self.log, "end", self.shift, self.act, np.sum(y))
        return self

    def predict(self, X):
        note(self.log, "predict")
        return np.full(len(X), self.mean_)


class Step(TransformerMixin, BaseEstimator):
    def __init__(self, factor=1.0, log=None):
        self.factor = factor
        self.log = log

    def fit(self, X, y=None):
        note(self.log, "fit", self.factor)
        self.is_fitted_ = True
        return self

    def transform(self, X):
        note(self.log, "transform", self.factor)
        return X * self.factor


def count(log, word):
    return sum(event[1] == word for event in read_log(log))
