"""Makes a cluster's keys, and checks a cluster before a long run."""

from dcv.doctor.certificates import make_certificates
from dcv.doctor.checks import Check, examine

__all__ = ["Check", "examine", "make_certificates"]
