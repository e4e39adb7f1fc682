"""The table `[auth]`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from turngate.protocol.attributes import KEY, KEY_RULE, MAX_ATTRIBUTES
from turngate.settings.addresses import HostName, JwksUrl, Origin
from turngate.settings.values import (
    AnyCase,
    BlankIsUnset,
    Listed,
    OperatorKeys,
    OptionalText,
    Section,
    Text,
)


class Auth(Section):
    """Who may call the gateway; see [Security](../concepts/security.md)."""

    api_keys: OperatorKeys = Field(
        [],
        description="The operator's keys, each of 16 characters or more. List two while you replace one. "
        "Unset, the gateway makes `operator.key` in its data folder",
    )
    keyless: bool = Field(
        False,
        description="For development: every caller on this machine is the operator, with no key. "
        "Needs a loopback `host`",
    )
    allowed_origins: Annotated[list[Origin], Listed] = Field(
        [],
        description="The sites whose pages may call the gateway, besides its own. "
        "`https://*.app.example` means every subdomain. A path "
        "is dropped. With no scheme, `https` is meant, or `http` for loopback",
    )
    allowed_hosts: Annotated[list[HostName], Listed] = Field(
        [],
        description="The names that a request's `Host` header may have, on any port. "
        "`*.app.example` means every subdomain. Unset, a gateway on "
        "loopback takes loopback names, and any other takes all",
    )
    jwks_url: Annotated[JwksUrl | None, BlankIsUnset] = Field(
        None,
        description="Where your sign-in service publishes its keys: `https://`, unless on loopback. Its JWTs "
        "are then accepted, with `sub` as the user. Needs `issuer` and `audience`",
    )
    issuer: OptionalText = Field(None, description="The exact `iss` that those JWTs must have")
    audience: OptionalText = Field(None, description="The value that their `audience_claim` must have")
    audience_claim: Annotated[Literal["aud", "azp", "client_id"], AnyCase] = Field(
        "aud",
        description="The claim that names your application: `aud`, `azp` (Clerk) or `client_id` (Cognito)",
    )
    attribute_claims: Annotated[list[Text], Listed] = Field(
        [],
        description="The JWT claims that become the [attributes](../guides/agents.md#tenants) of the "
        "sessions that a user creates. `org.id` reaches into an object",
    )
    custom_sessions: bool = Field(
        False,
        description="Let users start a session without a preset, and choose its `runtime`, `systemPrompt`, "
        "`subagents` and `permissions`",
    )

    def key_values(self) -> list[str]:
        return [key.get_secret_value() for key in self.api_keys]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.jwks_url and not (self.issuer and self.audience):
            raise ValueError("jwks_url needs issuer and audience, or other applications' tokens would pass")
        if self.attribute_claims and not self.jwks_url:
            raise ValueError(
                "attribute_claims needs jwks_url; a minted token gets attributes when it is made"
            )
        if len(self.attribute_claims) > MAX_ATTRIBUTES or not all(map(KEY.fullmatch, self.attribute_claims)):
            raise ValueError(f"attribute_claims takes up to {MAX_ATTRIBUTES} names, each of {KEY_RULE}")
        if self.keyless and self.api_keys:
            raise ValueError("keyless would let callers in without the api_keys; keep only one of the two")
        return self
