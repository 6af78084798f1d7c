"""Whether the scheduler can be reached, and by whom else."""

import ipaddress
import socket
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from distributed import Client, Security
from distributed.comm import get_address_host, get_address_host_port

from dcv.doctor.check import Check

_USE_KEYS = "Set DASK_CONFIG to the folder from `dcv certificates` that the cluster started with."
_NEW_KEYS = "Make keys with `dcv certificates`, and start the cluster again with them."
_NOTICE = timedelta(days=14)


def unreachable(address: object, error: BaseException, seconds: float) -> Check:
    """Explain a failure to connect. `seconds` bounds a second look at the cause."""
    has_keys = Security().get_tls_config_for_role("client")["cert"] is not None
    is_tls = str(address).startswith("tls://")
    refusal = _tls_refusal(str(address), seconds) if is_tls and has_keys else None
    if "certificate has expired" in str(refusal):
        fix = _NEW_KEYS
    elif refusal or (is_tls and not has_keys):
        fix = _USE_KEYS
    elif has_keys and str(address).startswith("tcp://"):
        fix = "Begin the address with tls://, or unset DASK_CONFIG if the cluster has no TLS."
    else:
        fix = (
            "Check the address (tls://HOST:8786 for the recipes in deploy/), that the scheduler "
            "is running, and that no firewall blocks its port."
        )
    return Check(False, "connection", f"{address} cannot be reached: {refusal or error}", fix)


def _tls_refusal(address: str, seconds: float) -> ssl.SSLError | None:
    """Make one TLS handshake, and return its error if either side refuses the other's keys.

    Dask may retry a refused handshake until its time is up, and then reports only a timeout.
    """
    try:
        context = Security().get_connection_args("client")["ssl_context"]
        with (
            socket.create_connection(get_address_host_port(address), seconds) as plain,
            context.wrap_socket(plain) as secure,
        ):
            secure.recv(1)  # in TLS 1.3, the server's refusal comes after the handshake
    except (OSError, ValueError) as error:
        return error if isinstance(error, ssl.SSLError) else None
    return None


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
