"""Check a MongoDB login, and say where its server is, without ever repeating the password."""

import re
from typing import Any

from thermaflow.errors import InputError

# pymongo would take a password's unescaped / or ? for the end of a host, and then quote that host.
_ADDRESS = re.compile(
    r"""
    (?:mongodb(?:\+srv)?://)?
    (?P<login>[^/?@]*@)?
    (?P<hosts>(?:(?:[\w.%-]+|\[[\w:.%]+\])(?::\d+)?(?:,|(?=[/?]|$)))+)
    (?(login)(?:/[^?@]*)?(?:\?(?:\w+=.*)?)?|(?:[/?][^@]*)?)
    """,
    re.VERBOSE,
)


def server_name(address: Any, port: Any = None) -> str | None:
    """The hosts and ports of a URI, a host or a list of those. None if it is none of these."""
    names = []
    for each in address if isinstance(address, list) else [address or "localhost"]:
        if (found := _ADDRESS.fullmatch(str(each))) is None:
            return None
        has_port = re.search(r":\d+$", found["hosts"]) or "+srv:" in each or port is None
        names.append(found["hosts"] if has_port else f"{found['hosts']}:{port}")
    return ",".join(names)


def check_login(address: Any, username: Any, password: Any, where: str) -> None:
    if not isinstance(address, str | list | None) or server_name(address) is None:
        raise InputError(
            f"{where}: the host or URI is not valid. In a URI's password, write / as %2F, "
            "? as %3F, @ as %40, : as %3A and % as %25"
        )
    # Reading 0123 as text is no cure: jobflow and FireWorks read the same files themselves.
    for name, value in {"username": username, "password": password}.items():
        if not isinstance(value, str | None):
            raise InputError(f"{where}: YAML does not read the {name} as text. Put it in quotes")
