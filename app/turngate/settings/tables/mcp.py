"""The tables `[mcp.NAME]`."""

import re
from functools import cached_property
from typing import Annotated, Self
from urllib.parse import parse_qsl, urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from turngate.protocol.template import check_template
from turngate.settings.addresses import SecretUrl
from turngate.settings.values import (
    HEADER_NAME,
    Command,
    Duration,
    Environment,
    Listed,
    Section,
    Table,
    Text,
    check_environment,
    refuse_placeholder,
    worth_hiding,
)

_PLACEHOLDER = re.compile(r"\{\{.*?\}\}")
_TRANSPORT_HEADER = re.compile(
    r"accept(-encoding)?|connection|content-.*|last-event-id|mcp-.*|transfer-encoding", re.IGNORECASE
)


def _headers(headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
    if len({name.lower() for name in headers}) < len(headers):
        raise ValueError("two names differ only in case; keep one")
    for name in headers:
        if not HEADER_NAME.fullmatch(name):
            raise ValueError("a header's name is ASCII letters, digits and '-', with no space or colon")
        if _TRANSPORT_HEADER.fullmatch(name):
            raise ValueError(f"{name} is set by the transport")
    return headers


def _header_value(secret: SecretStr) -> SecretStr:
    value = check_template(secret.get_secret_value().strip())
    if not re.fullmatch(r"[ -~]+", value):
        raise ValueError("must be ASCII characters on one line, and not empty")
    for word in _PLACEHOLDER.sub("", value).split():
        refuse_placeholder(word)
    return SecretStr(value)


_HeaderValue = Annotated[SecretStr, AfterValidator(_header_value)]


class McpServer(Section):
    """An MCP server whose tools the gateway runs for presets that name it; see [MCP](../guides/mcp.md)."""

    url: SecretUrl | None = Field(None, description="Its streamable HTTP endpoint")
    headers: Annotated[dict[str, _HeaderValue], Table, AfterValidator(_headers)] = Field(
        {},
        description="With `url`: headers for every request, kept secret. `{{user}}` and "
        "`{{attributes.KEY}}` are filled in for each session",
    )
    command: Command | None = Field(
        None, description="In place of `url`: a program that speaks MCP on stdio, and its arguments"
    )
    env: Annotated[Environment, AfterValidator(check_environment)] = Field(
        {}, description="With `command`: its environment variables, kept secret. It inherits few others"
    )
    tools: Annotated[list[Text], Field(min_length=1), Listed] | None = Field(
        None, description="The tools to offer, by the server's own names. Unset, all are offered"
    )
    approval: bool | None = Field(
        None, description="Whether its calls need approval. Unset, all do but those with `readOnlyHint`"
    )
    list_timeout: Duration = Field(
        10, description="The seconds that a turn waits for its list of tools before starting without them"
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.url is None) == (self.command is None):
            raise ValueError("needs either url or command")
        if self.headers and self.command:
            raise ValueError("headers go with url; a command takes env")
        if self.url and "{{" in self.url.get_secret_value():
            raise ValueError("url is not a template; put the placeholder in headers")
        if self.env and self.url:
            raise ValueError("env goes with command; a url takes headers")
        return self

    @property
    def placeholders(self) -> list[str]:
        """Those in its headers, such as `user` and `attributes.tenant`."""
        values = (secret.get_secret_value() for secret in self.headers.values())
        return [found.strip("{} ") for value in values for found in _PLACEHOLDER.findall(value)]

    @cached_property
    def secrets(self) -> list[str]:
        """The texts that no log line or error may show."""
        values = [secret.get_secret_value() for secret in (*self.headers.values(), *self.env.values())]
        found = [*values, *(word for value in values for word in _PLACEHOLDER.sub(" ", value).split())]
        if self.url:
            url = urlsplit(self.url.get_secret_value())
            found += [url.password or "", url.path, *(value for _, value in parse_qsl(url.query))]
        return worth_hiding(found)


def check_server_names(key: str, names: list[str], servers: dict[str, McpServer]) -> None:
    """Check the servers that one preset names."""
    for name in names:
        if name not in servers:
            raise ValueError(f"{key}: there is no [mcp.{name}] (there is: {', '.join(servers) or 'none'})")
        if names.count(name) > 1:
            raise ValueError(f"{key}: '{name}' is listed twice")
        if longer := next((other for other in names if other.startswith(f"{name}_")), None):
            raise ValueError(f"{key}: tools of '{name}' and '{longer}' could get the same name; rename one")
