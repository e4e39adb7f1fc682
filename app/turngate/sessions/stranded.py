"""Sessions that name a runtime or a provider which is no longer configured: finding them, and moving them."""

import logging
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Literal

from msgspec.structs import replace

from turngate.protocol.errors import StartupError, TurngateError
from turngate.protocol.ids import digest
from turngate.protocol.jsonio import encode
from turngate.sessions.log.archive import decode_record
from turngate.sessions.log.format1_config import upgrade_config
from turngate.sessions.machine.config import Config
from turngate.sessions.machine.records import CONFIG
from turngate.sessions.presets import Presets
from turngate.settings import Catalog, Settings
from turngate.store.base import Batch, DamagedError, OwnedElsewhereError, Records
from turngate.store.interfaces import Store

logger = logging.getLogger(__name__)

Kind = Literal["runtime", "provider"]
_CHECKED = "checked names"
"""Under this key the store keeps a digest of the configured names, once no session lacks one."""


async def warn_of_stranded(settings: Settings, store: Store) -> None:
    """This reads every session, so it is skipped if the last check passed with the same names."""
    names = digest(*sorted(settings.runtimes), "", *sorted(settings.providers)).encode()
    if await store.settings.get(_CHECKED) != names:
        if warning := await describe_stranded(settings, store.every_record(CONFIG)):
            logger.warning("%s", warning)
        await store.settings.put(_CHECKED, b"" if warning else names)


async def describe_stranded(settings: Settings, configs: Records) -> str:
    """What to tell the operator, if anything."""
    presets = Presets(settings, Catalog(settings))
    counts: Counter[tuple[Kind, str]] = Counter()
    async for _, config in _decoded(configs):
        if config.runtime not in settings.runtimes:
            counts["runtime", config.runtime] += 1
        upgrade_config(config, presets)
        model = presets.resolve_without_prompt(config).model
        try:
            presets.catalog.route(model)
        except TurngateError:
            if not model.endswith(f"/{config.runtime}"):  # An agent's own model goes by its runtime's name.
                counts["provider", model.partition("/")[0]] += 1
    return "; ".join(
        f"the {kind} '{name}' is not configured, and {count} of the sessions cannot run without it:"
        f" put it back, or move them with `turngate rename {kind} {name} NEW`"
        for (kind, name), count in sorted(counts.items())
    )


async def rename(settings: Settings, store: Store, kind: Kind, old: str, new: str) -> tuple[int, int]:
    """Returns how many sessions were moved, and how many were not because a running node holds them."""
    known = settings.runtimes if kind == "runtime" else Catalog(settings).providers
    if new not in known:
        raise StartupError(f"no {kind} '{new}' is configured; choose from {', '.join(known)}")
    moved = held = 0
    async for session_id, config in _decoded(store.every_record(CONFIG)):
        if _renamed(config, kind, old, new) == config:
            continue
        try:
            epoch = await store.sessions.acquire(session_id)
        except OwnedElsewhereError:
            held += 1
            continue
        # It is read again, since a node may have changed it before letting go.
        if epoch is not None and (stored := await store.sessions.get(session_id, CONFIG)):
            record = encode(_renamed(decode_record(stored, Config), kind, old, new))
            refused = await store.sessions.commit([Batch(session_id, epoch, 0, records={CONFIG: record})])
            await store.sessions.release(session_id, epoch)
            moved, held = moved + (not refused), held + bool(refused)
            await store.nodes.renew()
    await store.sync()
    return moved, held


def _renamed(config: Config, kind: Kind, old: str, new: str) -> Config:
    if kind == "runtime":
        return replace(config, runtime=new) if config.runtime == old else config

    def moved(model: str) -> str:
        return new + model.removeprefix(old) if model.startswith(f"{old}/") else model

    chosen = config.choices.model
    return replace(
        config,
        model=moved(config.model),
        fallback_models=[moved(model) for model in config.fallback_models],
        choices=replace(config.choices, model=chosen and moved(chosen)),
    )


async def _decoded(configs: Records) -> AsyncIterator[tuple[str, Config]]:
    async for session_id, record in configs:
        with suppress(DamagedError):
            yield session_id, decode_record(record, Config)
