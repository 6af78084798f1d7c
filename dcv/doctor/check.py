"""One finding about a cluster."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Check:
    ok: bool
    name: str
    detail: str
    fix: str = ""  # empty when all is well

    @classmethod
    def of_workers(cls, name: str, faults: Mapping[str, str], if_well: str, fix: str) -> Self:
        """Make a check from each worker's fault, by address. Equal faults are told once."""
        alike: dict[str, list[str]] = {}
        for address, fault in sorted(faults.items()):
            alike.setdefault(fault, []).append(address)
        lines = [
            f"{first} (and {len(others)} more) {fault}." if others else f"{first} {fault}."
            for fault, (first, *others) in alike.items()
        ]
        return cls(False, name, " ".join(lines), fix) if faults else cls(True, name, if_well)
