"""The database's URL, which holds a password."""

import os
import re
import ssl
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from turngate.protocol.errors import StartupError

MALFORMED = (
    "database_url must look like postgresql://user:password@host:5432/name,"
    " with any / ? # or [ in the password percent-encoded"
)

_FOR_OTHER_CLIENTS = re.compile(
    "channel_binding|connect_timeout|keepalives.*|tcp_user_timeout|gssencmode|sslcompression|sslsni"
    "|fallback_application_name|load_balance_hosts|uselibpqcompat|supa"
    "|pgbouncer|schema|currentSchema|connection_limit|pool_timeout|socket_timeout|statement_cache_size"
)
"""Options of libpq, Prisma and the like. asyncpg would send them to the server, which refuses them."""
_PROOFS = ("channel_binding", "gssencmode")
"""Ways to authenticate the server that asyncpg lacks. If one is required, a certificate must do it."""
_SSL_MODES = {
    "true": "require",
    "1": "require",
    "no-verify": "require",
    "false": "disable",
    "0": "disable",
}


class Address:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url.strip())
        except ValueError:
            raise StartupError(MALFORMED) from None
        account, at, hosts = parts.netloc.rpartition("@")
        stray = "@" in parts.path + parts.fragment or "@" in parts.query.partition("=")[0]
        if stray or parts.scheme.partition("+")[0] not in ("postgres", "postgresql"):
            raise StartupError(MALFORMED)
        given = dict(parse_qsl(parts.query))
        options = {name: value for name, value in given.items() if not _FOR_OTHER_CLIENTS.fullmatch(name)}
        self._proof = next((name for name in _PROOFS if given.get(name, "").lower() == "require"), None)
        self.ssl = _read_tls(options, verify=self._proof is not None)
        self.dsn = f"postgresql://{account.replace('@', '%40')}{at}{hosts}{parts.path}?{urlencode(options)}"
        self.pooled = given.get("pgbouncer") == "true"
        """Whether a pooler is known to stand in front of the server."""
        self.name = f"PostgreSQL at {hosts}{parts.path}"
        self._passwords = [unquote(account.partition(":")[2]), given.get("password", "")]

    def explain(self, error: BaseException) -> str:
        """One line about `error`, with no password in it."""
        line = str(error).partition("\n")[0] or "no answer in time"
        for password in filter(None, self._passwords):
            line = line.replace(password, "***")
        if self._proof and isinstance(error, ssl.SSLCertVerificationError):
            line += f"; {self._proof}=require needs a trusted certificate, so name its CA in sslrootcert"
        return line


def _read_tls(options: dict[str, str], *, verify: bool) -> ssl.SSLContext | None:
    """Rewrite the TLS options as asyncpg spells them. Returns a context for what it has no option for."""
    shorthand = options.pop("ssl", None)
    if mode := options.get("sslmode", shorthand):
        options["sslmode"] = _SSL_MODES.get(mode.lower(), mode)
    if verify and not options.get("sslmode", "").startswith("verify-"):
        options["sslmode"] = "verify-full"
        options.setdefault("sslrootcert", os.environ.get("PGSSLROOTCERT") or "system")
    if options.get("sslrootcert") != "system":
        return None
    del options["sslrootcert"]
    context = ssl.create_default_context()  # As in libpq, the system's authorities imply `verify-full`.
    if "sslcert" in options:
        try:
            context.load_cert_chain(options["sslcert"], options.get("sslkey"), options.get("sslpassword", ""))
        except OSError as error:
            raise StartupError(f"cannot use the sslcert and sslkey of database_url: {error}") from None
    return context
