"""`eyestream federate keys`: the server's certificate, and a key for each site."""

import datetime
import ipaddress
import re
from collections.abc import Sequence
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_pem_private_key,
)

from eyestream.errors import EyestreamError
from eyestream.pipeline.settings import PathLike

SERVER, CERTIFICATE, SERVER_KEY, SITE_KEY = "server", "server.crt", "server.key", "site.key"
_VALID = datetime.timedelta(days=5 * 365)


def make_keys(output: PathLike, sites: Sequence[str], hosts: Sequence[str] = ("localhost", "127.0.0.1")) -> list[Path]:
    """Write a folder for the server and one for each site, and return those that are new.

    `hosts` are the names or addresses by which sites reach the server. Called again, it adds sites, and replaces
    nothing.
    """
    root = Path(output)
    for name in sites:
        if not re.fullmatch(r"\w[\w-]*", name) or name.casefold() in (SERVER, "all", "shared"):
            raise EyestreamError(f"'{name}' cannot name a site: use letters, digits and dashes, and not server or all")
        if (root / name).exists() or [site.casefold() for site in sites].count(name.casefold()) > 1:
            raise EyestreamError(f"{root / name}: that site has a key already")
    server, new = root / SERVER, [root / name for name in sites]
    if not (server / CERTIFICATE).exists():
        key = ec.generate_private_key(ec.SECP384R1())
        certificate = _certificate(key, hosts)
        _write_key(server / SERVER_KEY, key)
        (server / CERTIFICATE).write_bytes(certificate)
        new.insert(0, server)
    for name in sites:
        key = ec.generate_private_key(ec.SECP384R1())
        _write_key(root / name / SITE_KEY, key)
        (root / name / CERTIFICATE).write_bytes((server / CERTIFICATE).read_bytes())
        (server / f"{name}.pub").write_bytes(public_bytes(key))
    return new


def public_bytes(key: ec.EllipticCurvePrivateKey) -> bytes:
    """Return a key's public half, as Flower knows a site by it."""
    return key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)


def read_site_keys(folder: Path) -> tuple[ec.EllipticCurvePrivateKey, bytes]:
    """Return a site's own key, and the certificate of the server that it trusts."""
    check_folder(folder, SITE_KEY)
    try:
        key = load_pem_private_key((folder / SITE_KEY).read_bytes(), None)
        x509.load_pem_x509_certificate(certificate := (folder / CERTIFICATE).read_bytes())
    except ValueError as error:
        raise EyestreamError(f"{folder}: its key or its certificate is damaged") from error
    assert isinstance(key, ec.EllipticCurvePrivateKey)
    return key, certificate


def check_folder(folder: Path, key: str) -> None:
    """Refuse a folder that `make_keys` did not write for this role."""
    if not all((folder / name).is_file() for name in (key, CERTIFICATE)):
        raise EyestreamError(
            f"{folder}: --keys needs the folder with {key} and {CERTIFICATE} from `eyestream federate keys`"
        )


def _write_key(path: Path, key: ec.EllipticCurvePrivateKey) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.touch(mode=0o600, exist_ok=False)
    path.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))


def _certificate(key: ec.EllipticCurvePrivateKey, hosts: Sequence[str]) -> bytes:
    """Return a self-signed certificate. Sites trust this one and no other."""
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "eyestream federation")])
    yesterday = datetime.datetime.now(datetime.UTC) - datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
    builder = builder.not_valid_before(yesterday).not_valid_after(yesterday + _VALID)
    builder = builder.add_extension(x509.SubjectAlternativeName(list(map(_host, hosts))), critical=False)
    return builder.sign(key, hashes.SHA384()).public_bytes(Encoding.PEM)


def _host(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        if not re.fullmatch(r"[A-Za-z0-9.-]+", host):
            raise EyestreamError(f"--host {host}: give a name or an address alone, without a port") from None
        return x509.DNSName(host)
