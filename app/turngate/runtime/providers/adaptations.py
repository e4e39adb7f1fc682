"""Changes to a request that are tried when a server refuses it, for servers that no profile describes."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from turngate.protocol.models.profiles import SHORT_CALL_ID, ModelProfile
from turngate.runtime.providers.errors import ProviderError


class _Adaptation(NamedTuple):
    hint: str
    """A pattern for the field that the refusal names. With none, it is tried whatever the refusal says."""
    fields: dict[str, Any]
    lasting: bool = True
    """Whether it describes the server rather than one conversation, and so is remembered once it works."""


_SIGNED = r"signature|encrypted.content|thinking.? block|\brs_"
_FORMAT = r"response_format|json_schema|text\.format|output_config\.format|output_format|grammar"

_ADAPTATIONS = {
    "fill_reasoning": _Adaptation("reasoning_content", {"reasoning_required": True}),
    "omit_reasoning": _Adaptation(r"reasoning_content|\breasoning['\"]", {"reasoning_field": None}),
    "omit_extra_content": _Adaptation("extra_content|reasoning_details", {"extra_content": False}),
    "fill_call_signatures": _Adaptation("thought_signature", {"call_signature_required": True}),
    "omit_stream_options": _Adaptation("stream_options", {"stream_options": False}),
    "max_completion_tokens": _Adaptation(
        "max_completion_tokens", {"max_tokens_field": "max_completion_tokens"}
    ),
    "effort_none_with_tools": _Adaptation("reasoning_effort", {"tools_need_effort_none": True}),
    "omit_summary": _Adaptation(r"reasoning\.summary", {"reasoning_summary": False}),
    "omit_caching": _Adaptation("cache_control|prompt_cache_key", {"caching": "automatic"}),
    "short_call_ids": _Adaptation(r"call.?id|length of 9", {"call_id": SHORT_CALL_ID}),
    "join_user_messages": _Adaptation("alternate", {"user_after_user": False}),
    "omit_prefill": _Adaptation(r"prefill|final .?assistant|end with a user", {"prefill": "never"}),
    "omit_stale_reasoning": _Adaptation(_SIGNED, {"signed_reasoning": "same_prefix"}),
    "omit_signed_reasoning": _Adaptation(_SIGNED, {"signed_reasoning": "none"}, lasting=False),
    "omit_include": _Adaptation(r"\binclude\b", {"encrypted_reasoning": False}),
    "schema_by_instruction": _Adaptation(_FORMAT, {"output_format": "none"}, lasting=False),
    "omit_earlier_images": _Adaptation("image", {"earlier_images": False}, lasting=False),
    "answer_after_results": _Adaptation("", {"user_after_tool": False}),
}


def adapted(profile: ModelProfile, names: Sequence[str]) -> ModelProfile:
    for name, adaptation in _ADAPTATIONS.items():
        if name in names:
            profile = replace(profile, **adaptation.fields)
    return profile


def candidates(error: ProviderError) -> Iterator[str]:
    """The adaptations that may answer this error. llama.cpp reports a chat template's refusal as a 500."""
    if error.refused or (error.status in (404, 500) and not error.overflow):
        said = f"{error.message} {error.code}".lower()
        for name, (hint, _, _) in _ADAPTATIONS.items():
            if re.search(hint, said) if hint else error.refused or "role" in said:
                yield name


def lasting(names: Sequence[str]) -> tuple[str, ...]:
    return tuple(name for name in names if _ADAPTATIONS[name].lasting)
