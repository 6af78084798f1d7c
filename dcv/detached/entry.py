"""What a scheduler keeps of a detached study, as named datasets and metadata. It needs no dcv.

The dataset `dcv/NAME` claims the name. Another holds the packed study and the future that keeps its
driver alive, and at the end gives way to one with the result. The metadata hold the state, and the
lines of the study's journal.
"""

import itertools
import pickle
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any

from distributed import Client, Future

from dcv.core.errors import did_you_mean
from dcv.results.record import Record
from dcv.scheduler.dask_private import future_of, keep_metadata, state_of_task

KEPT_DAYS = 7
_PREFIX = "dcv/"


@dataclass(frozen=True)
class Header:
    """What is known of a study when it is submitted."""

    name: str
    id: str
    began: float  # in seconds since the epoch
    key: str  # of the driver's task
    store: str | None


class Entry:
    """One study on a scheduler, seen through one client."""

    def __init__(self, client: Client, header: Header) -> None:
        self.client, self.header = client, header
        self._study, self._result = f"dcv-study/{header.id}", f"dcv-result/{header.id}"

    @classmethod
    def all_on(cls, client: Client) -> dict[str, "Entry"]:
        """Find a cluster's studies by name, oldest first, and remove those that have expired."""
        names = [name for name in client.list_datasets() if str(name).startswith(_PREFIX)]
        headers = filter(None, (client.get_dataset(name, default=None) for name in names))
        found = {}
        for header in sorted(headers, key=lambda header: header["began"]):
            entry = cls(client, Header(**header))
            if time.time() - entry.state().get("ended", time.time()) > KEPT_DAYS * 86_400:
                entry.remove()
            else:
                found[header["name"]] = entry
        return found

    @classmethod
    def named(cls, client: Client, name: str) -> "Entry":
        if name not in (found := cls.all_on(client)):
            others = f" It has {', '.join(map(repr, found))}." if found else ""
            hint = did_you_mean(name, found) or others
            raise ValueError(f"The cluster has no study named {name!r}.{hint}")
        return found[name]

    def publish(self, packed: Any, futures: Sequence[Future], record: Record) -> None:
        """Claim the name and upload the study, in one step. A name in use is a KeyError."""
        datasets = {_PREFIX + self.header.name: asdict(self.header)}
        datasets[self._study] = {"packed": packed, "futures": list(futures)}
        keep_metadata(self.client, "dcv")
        self.client.set_metadata(["dcv", self.header.id, "record"], pickle.dumps(record))
        try:
            self.client.publish_dataset(**datasets)  # type: ignore[call-overload]
        except KeyError:
            self.remove()
            raise

    def first_record(self) -> Record:
        """Give what was known of the study when it was submitted."""
        return pickle.loads(self._get("record"))

    def exists(self) -> bool:
        header = self.client.get_dataset(_PREFIX + self.header.name, default=None)
        return header is not None and header["id"] == self.header.id

    def packed_study(self) -> Any:
        return self.client.get_dataset(self._study, default={}).get("packed")

    def packed_result(self) -> Any:
        return self.client.get_dataset(self._result, default={}).get("packed")

    def state(self) -> dict[str, Any]:
        """Read the state. Once the study has ended, it has a `status`."""
        of_task = state_of_task(self.client, self.header.key)
        state = self._get("state") or {}
        if "status" not in state and of_task in ("erred", "memory", None) and self.exists():
            cause: Any = "its task is gone, as after a restart of the cluster."
            if of_task == "erred":
                cause = future_of(self.client, self.header.key).exception()
            self.end("failed", message=f"The cluster cannot drive the study: {cause}")
            state = self._get("state") or {}
        return {**state, "has_worker": of_task == "processing"}

    def set(self, **values: Any) -> None:
        for name, value in values.items():
            self.client.set_metadata(["dcv", self.header.id, "state", name], value)

    def end(
        self, status: str, result: Any = None, futures: Sequence[Future] = (), **values: Any
    ) -> None:
        """Record the end unless there is one, and let go of the data and the driver."""
        if self._get("state", "status") is None:
            dataset = {"packed": result, "futures": list(futures)}
            self.client.publish_dataset(dataset, name=self._result, override=True)
            self.set(**values, ended=time.time(), status=status)
        self.client.unpublish_dataset(self._study)

    def remove(self) -> None:
        names = [_PREFIX + self.header.name] if self.exists() else []
        for name in (*names, self._study, self._result):
            with suppress(KeyError):
                self.client.unpublish_dataset(name)
        self.client.set_metadata(["dcv", self.header.id], {})

    def add_lines(self, page: int, name: str, lines: bytes) -> None:
        self.client.set_metadata(["dcv", self.header.id, "journal", str(page), name], lines)

    def pages(self) -> Iterator[list[bytes]]:
        """Yield the journal's lines, a page at a time so that no message is huge."""
        for page in itertools.count():
            if (pieces := self._get("journal", str(page))) is None:
                return
            yield b"".join(pieces.values()).splitlines(keepends=True)

    def lines(self) -> Iterator[bytes]:
        return itertools.chain.from_iterable(self.pages())

    def _get(self, *keys: str) -> Any:
        return self.client.get_metadata(["dcv", self.header.id, *keys], None)
