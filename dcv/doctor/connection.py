"""Whether the scheduler can be reached, and by whom else."""

import ipaddress
import ssl
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from distributed import Client, Security
from distributed.comm import get_address_host

from dcv.doctor.check import Check

_USE_KEYS = "Set DASK_CONFIG to the folder from `dcv certificates` that the cluster started with."
_NEW_KEYS = "Make keys with `dcv certificates`, and start the cluster again with them."
_NOTICE = timedelta(days=14)


def unreachable(address: object, error: BaseException) -> Check:
    causes = list(_chain(error))
    has_keys = Security().get_tls_config_for_role("client")["cert"] is not None
    is_tls = str(address).startswith("tls://")
    if any("certificate has expired" in str(cause) for cause in causes):
        fix = _NEW_KEYS
    elif (is_tls and not has_keys) or any(isinstance(cause, ssl.SSLError) for cause in causes):
        fix = _USE_KEYS
    elif has_keys and str(address).startswith("tcp://"):
        fix = "Begin the address with tls://, or unset DASK_CONFIG if the cluster has no TLS."
    else:
        fix = (
            "Check the address (tls://HOST:8786 for the recipes in deploy/), that the scheduler "
            "is running, and that no firewall blocks its port."
        )
    return Check(False, "connection", f"{address} cannot be reached: {error}", fix)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__


def check_encryption(client: Client, address: str) -> Check:
    if not address.startswith("tls://"):
        if _is_loopback(client.scheduler_info()["address"]):
            return Check(True, "encryption", "None, and only this machine's users can connect.")
        detail = "None: whoever can reach the scheduler can run code on the cluster."
        return Check(False, "encryption", detail, _NEW_KEYS)
    given = client.security.tls_client_cert
    text = given if "\n" in given else Path(given).read_text()
    end = x509.load_pem_x509_certificate(text.encode()).not_valid_after_utc
    lasts = end > datetime.now(UTC) + _NOTICE
    detail = f"Mutual TLS, with a certificate that ends on {end:%Y-%m-%d}."
    return Check(lasts, "encryption", detail, "" if lasts else _NEW_KEYS)


def _is_loopback(address: str) -> bool:
    try:
        return address.startswith("inproc") or (
            ipaddress.ip_address(get_address_host(address)).is_loopback
        )
    except ValueError:
        return False
