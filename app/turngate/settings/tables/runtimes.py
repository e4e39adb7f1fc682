"""The table `[runtimes.NAME]`."""

import os
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, PrivateAttr, SecretStr, ValidationInfo, field_validator, model_validator

from turngate.settings.runtime_kinds import KINDS, KindName, RuntimeKind
from turngate.settings.values import (
    AnyCase,
    Command,
    Count,
    CountOrZero,
    Environment,
    Folder,
    Listed,
    OptionalText,
    Section,
    check_environment,
    is_import_name,
)


class RuntimeSettings(Section):
    """A program that runs the agent loop; [Runtimes](../concepts/runtimes.md) compares the kinds.

    The first one listed is the default. Among those that only variables define, `default` comes first and the
    rest follow by name. With none, there is one built-in runtime named `default`.
    """

    kind: Annotated[KindName, AnyCase] = Field(
        "builtin", description=" or ".join(", ".join(f"`{kind}`" for kind in KINDS).rsplit(", ", 1))
    )
    command: Command | None = Field(
        None, description="The program and its arguments. Unset, it is the usual command of the kind"
    )
    min_processes: CountOrZero = Field(1, description="How many processes are kept running while idle")
    max_processes: Count = Field(4, description="The most processes, counting those that are starting")
    builtins: bool = Field(False, description="Turn on the runtime's own shell and file tools")
    sandbox: bool | None = Field(
        None,
        description="Run it in [a sandbox](../guides/sandbox.md). Unset, `acp` and `builtins` turn it on",
    )
    mounts: Annotated[list[Folder], Listed] = Field(
        [], description="Folders that its sandbox may read, relative to the configuration file"
    )
    trusted_users: bool = Field(
        False, description="Let users, too, use a runtime that has `builtins` and no sandbox"
    )
    profile: Annotated[OptionalText, AnyCase] = Field(
        None, description="For `acp`: [the agent](../guides/acp.md), which is `codex`, `opencode` or `claude`"
    )
    home: Folder | None = Field(
        None,
        description="For `acp`: a folder to copy into the agent's home, relative to the configuration file",
    )
    reasoning_effort: OptionalText = Field(
        None, description="How hard the model thinks, such as `low` or `high`. Only for Oda"
    )
    agent: OptionalText = Field(
        None, description="For `python`: [your own agent](../guides/your-own-agent.md), as `module:name`"
    )
    deps: OptionalText = Field(
        None,
        description="For `python`: a function, as `module:name`, that takes the turn and returns what the "
        "agent's tools get as `deps` or `context`",
    )
    folder: Folder | None = Field(
        None,
        description="For `python`: where the agent runs and its module is found, relative to the "
        "configuration file. Unset, it is that file's folder",
    )
    env: Environment = Field(
        {},
        description="For `python` and `acp`: the agent's environment variables, kept secret. It inherits few "
        "others",
    )
    _secret_files: list[Path] = PrivateAttr([])

    @property
    def traits(self) -> RuntimeKind:
        return KINDS[self.kind]

    @property
    def extras(self) -> list[str]:
        """Those of Turngate's extras that it needs."""
        return [*filter(None, (self.traits.extra, None if self.command else self.traits.program_extra))]

    @property
    def sandboxed(self) -> bool:
        return (self.builtins or self.traits.sandboxed) if self.sandbox is None else self.sandbox

    @property
    def secret_files(self) -> list[Path]:
        """The files that the settings were read from, which a sandbox hides."""
        return self._secret_files

    def anchored(self, folder: Path, secret_files: list[Path]) -> Self:
        """A copy whose paths start from the configuration file's folder."""
        paths = {
            "folder": self.agent and folder / (self.folder or ""),
            "home": self.home and folder / self.home,
            "mounts": [Path(os.path.normpath(folder / mount)) for mount in self.mounts],
        }
        copy = self.model_copy(update={name: path for name, path in paths.items() if path})
        copy._secret_files = secret_files if self.sandboxed else []
        return copy

    @field_validator("env")
    @classmethod
    def _check_env(cls, env: dict[str, SecretStr], info: ValidationInfo) -> dict[str, SecretStr]:
        kind = KINDS.get(info.data.get("kind", ""))
        return check_environment(env, templates=bool(kind and kind.env_templates))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min_processes > self.max_processes:
            raise ValueError(
                f"min_processes ({self.min_processes}) is more than max_processes ({self.max_processes})"
            )
        for key in sorted({key for kind in KINDS.values() for key in kind.settings}):
            if getattr(self, key) and key not in self.traits.settings:
                named = " or ".join(f"'{name}'" for name, kind in KINDS.items() if key in kind.settings)
                raise ValueError(f"{key} is only for kind {named}, and '{self.kind}' would ignore it")
        if self.mounts and not self.sandboxed:
            raise ValueError("mounts is only for a sandbox, which needs builtins or sandbox = true")
        if "agent" in self.traits.settings and not is_import_name(self.agent or ""):
            raise ValueError('needs agent = "module:name", such as "myapp.agent:agent" for myapp/agent.py')
        if self.agent and self.builtins:
            raise ValueError(f"builtins is not for kind '{self.kind}', whose agent has only its own tools")
        return self
