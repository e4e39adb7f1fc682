"""The database's URL, which holds a password."""

from urllib.parse import parse_qs, unquote, urlsplit

from turngate.protocol.errors import StartupError

MALFORMED = (
    "database_url must look like postgresql://user:password@host:5432/name,"
    " with any / ? # or [ in the password percent-encoded"
)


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
        self.dsn = f"postgresql://{account.replace('@', '%40')}{at}{hosts}{parts.path}?{parts.query}"
        self.name = f"PostgreSQL at {hosts}{parts.path}"
        self._passwords = [unquote(account.partition(":")[2]), *parse_qs(parts.query).get("password", [])]

    def explain(self, error: BaseException) -> str:
        """One line about `error`, with no password in it."""
        line = str(error).partition("\n")[0] or "no answer in time"
        for password in filter(None, self._passwords):
            line = line.replace(password, "***")
        return line
