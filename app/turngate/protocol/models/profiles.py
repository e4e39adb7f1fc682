"""What each API, vendor and model family needs of a request. To support another, add a rule to `_RULES`.

A model that no rule names gets the defaults, which suit most servers that resemble OpenAI's.
"""

import re
from functools import lru_cache
from typing import Any, Literal, NamedTuple
from urllib.parse import urlsplit

import msgspec

Availability = Literal["always", "without_reasoning", "never"]
SHORT_CALL_ID = "[A-Za-z0-9]{9}"


class ModelProfile(msgspec.Struct, frozen=True, kw_only=True):
    efforts: tuple[str, ...] | None = None
    """The reasoning efforts that it takes. With None they are not known, and the provider decides."""
    reasons_by_default: bool = False
    sampling: Availability = "always"
    """When it takes a temperature or a top-p."""
    temperature_with_top_p: bool = True
    max_temperature: float = 2
    forced_calls: Availability = "always"
    prefill: Availability = "never"
    """When it writes on from an answer that ends the request. Others refuse that, or begin a new answer."""
    min_output_tokens: int = 1
    max_output_tokens: int | None = None
    default_output_tokens: int = 8192
    """Sent to an API that has no default of its own."""

    output_format: Literal["strict", "schema", "object", "none"] = "schema"
    """How it is held to an output schema: by a subset of JSON Schema, by any, only to JSON, or not at all."""
    output_format_with_tools: bool = False
    """Most servers enforce a format with a grammar, which leaves the model no way to call a tool."""
    caching: Literal["automatic", "key", "breakpoints"] = "automatic"
    """What prompt caching needs: nothing, a `prompt_cache_key`, or `cache_control` marks."""
    signed_reasoning: Literal["all", "same_model", "same_prefix", "none"] = "all"
    """Which signed or encrypted reasoning goes back. Some signatures cover all that came before them."""
    earlier_images: bool = True
    """Whether the images of earlier turns are sent."""
    pdfs: bool = False
    """Whether it takes a PDF as it is. Otherwise it is sent the PDF's text."""
    call_id: str = ".{1,128}"
    """The pattern of the call ids that it takes."""
    unique_call_ids: bool = False
    """Whether a call id may be used only once in a conversation."""
    tool_choice_by_name: bool = True
    plain_property_names: bool = False
    """Whether a tool's parameters may be named only with letters, digits and `_.-`."""

    thinking: Literal["adaptive", "budget", "effort"] = "effort"
    """Messages API: how a reasoning effort is asked for."""
    thinking_off: str = "disabled"
    """Messages API: the type of thinking that stands for the effort `none`."""

    reasoning_summary: bool = False
    """Responses API: whether to ask for a readable summary of the reasoning."""
    encrypted_reasoning: bool = True
    """Responses API: whether to ask for the reasoning in the form that can be sent back."""

    max_tokens_field: str = "max_tokens"
    """This and the rest are for chat completions."""
    stream_options: bool = True
    reasoning_field: str | None = "reasoning_content"
    """The field in which an answer's reasoning goes back."""
    reasoning_required: bool = False
    """Whether each answer with calls must have that field, even if the model did not reason."""
    thinking_switch: bool = False
    """Whether the effort `none` is spelled `thinking: {type: disabled}`."""
    tools_need_effort_none: bool = False
    extra_content: bool = True
    """Whether Gemini's thought signatures and OpenRouter's `reasoning_details` go back."""
    call_signature_required: bool = False
    user_after_tool: bool = True
    user_after_user: bool = True


class _Rule(NamedTuple):
    fields: dict[str, Any]
    api: str | None
    vendor: str | None
    model: str


def _rule(model: str = "", *, api: str | None = None, vendor: str | None = None, **fields: Any) -> _Rule:
    return _Rule(fields, api, vendor, model)


_VENDOR_DOMAINS = {
    "openai.com": "openai",
    "anthropic.com": "anthropic",
    "azure.com": "azure",
    "googleapis.com": "gemini",
    "mistral.ai": "mistral",
    "groq.com": "groq",
    "deepseek.com": "deepseek",
    "openrouter.ai": "openrouter",
    "together.ai": "together",
    "together.xyz": "together",
    "x.ai": "xai",
}

_THREE = ("low", "medium", "high")
_FIVE = (*_THREE, "xhigh", "max")
_MISTRAL: dict[str, Any] = {"call_id": SHORT_CALL_ID, "unique_call_ids": True, "user_after_tool": False}
_STRICT: dict[str, Any] = {"output_format": "strict", "output_format_with_tools": True}
_OPENAI_REASONER = r"(o\d(-|$)|gpt-([5-9]|[1-9]\d(\.|$)))"

# Every rule that fits applies, and a later one wins. A pattern is matched at the start of the model's id,
# in lower case and without what a host puts before it, such as `openai/` or `us.anthropic.`.
_RULES = (
    # APIs
    _rule(api="responses", min_output_tokens=16, caching="key"),
    _rule(api="anthropic", max_temperature=1, caching="breakpoints", output_format="none"),
    _rule(api="responses", call_id=".{1,64}", unique_call_ids=True, signed_reasoning="same_model"),
    _rule(api="anthropic", call_id="[A-Za-z0-9_-]{1,64}", unique_call_ids=True, plain_property_names=True),
    # OpenAI's models
    _rule(r"gpt-\d|o\d(-|$)", api="openai", call_id=".{1,40}"),
    _rule(r"gpt-(3|4)|chatgpt", efforts=(), encrypted_reasoning=False),
    _rule(r"gpt-4(o|\.)", **_STRICT),
    _rule(r"gpt-(3|4(-|$))", output_format="none"),
    _rule(_OPENAI_REASONER, reasons_by_default=True, sampling="never", reasoning_summary=True, **_STRICT),
    _rule(_OPENAI_REASONER, max_tokens_field="max_completion_tokens"),
    _rule(r"o[134](-|$)", efforts=_THREE),
    _rule(r"gpt-5(-|$)", efforts=("minimal", *_THREE)),
    _rule(r"gpt-5\.", sampling="without_reasoning", efforts=("none", *_THREE, "xhigh")),
    _rule(r"gpt-5\.[1-4](?!.*(pro|chat))", reasons_by_default=False),
    _rule(r"gpt-5\.\d+-pro", efforts=("medium", "high", "xhigh"), sampling="never"),
    _rule(r"gpt-5\.\d+-chat", efforts=("medium",), sampling="never"),
    _rule(r"gpt-5-pro", efforts=("high",)),
    _rule(r"gpt-5-chat", efforts=(), reasons_by_default=False, sampling="always", reasoning_summary=False),
    _rule(r"gpt-6(\.\d+)?-astra|gpt-6\.[12]-sol", efforts=_FIVE),
    _rule(r"gpt-5\.6|gpt-6-(sol|luna)|gpt-6\.1-terra", efforts=("none", *_FIVE), tools_need_effort_none=True),
    _rule(r"gpt-oss", efforts=_THREE),
    # Anthropic's models. One that is not named is taken to be like the newest.
    _rule(r"claude", api="anthropic", thinking="adaptive", efforts=("none", *_FIVE), **_STRICT),
    _rule(r"claude", api="anthropic", reasons_by_default=True, sampling="never"),
    _rule(r"claude", api="anthropic", default_output_tokens=64_000, signed_reasoning="same_prefix"),
    _rule(r"claude-(\w+-)?[34]", api="anthropic", reasons_by_default=False, signed_reasoning="all"),
    _rule(r"claude-(\w+-)?[34]", api="anthropic", default_output_tokens=32_000),
    _rule(r"claude-(3|\w+-4(?!-[78](-|$)))", api="anthropic", sampling="without_reasoning"),
    _rule(r"claude-(3|\w+-4(?!-[678](-|$)))", api="anthropic", thinking="budget", efforts=None),
    _rule(r"claude-(3|\w+-4(?!-[678](-|$)))", api="anthropic", forced_calls="without_reasoning"),
    _rule(r"claude-(3|\w+-4(?!-[6-9](-|$)))", api="anthropic", prefill="without_reasoning"),
    _rule(r"claude-(3|\w+-4(?!-[15678](-|$)))", api="anthropic", output_format="none"),
    _rule(r"claude-\w+-4-[156](-|$)", api="anthropic", temperature_with_top_p=False),
    _rule(r"claude-\w+-4-5", api="anthropic", max_output_tokens=64_000),
    _rule(r"claude-\w+-4-6", api="anthropic", efforts=("none", *_THREE, "max")),
    _rule(r"claude-3-(5|haiku|opus|sonnet)", api="anthropic", efforts=(), default_output_tokens=4096),
    _rule(r"claude-3-5", api="anthropic", default_output_tokens=8192),
    _rule(r"claude-(fable|mythos|opus-5-[56]|sonnet-5-6)", api="anthropic", efforts=_FIVE),
    _rule(r"claude-((fable|mythos)-5-[12]|(opus|sonnet)-5-[56])", api="anthropic", forced_calls="never"),
    _rule(r"claude-sonnet-5-5", api="anthropic", thinking_off="between_tools"),
    # Other families, wherever they are served
    _rule(r"(open-)?(mi[sx]|minis|magis|devs|codes|pix)tral", api="openai", reasoning_field=None, **_MISTRAL),
    _rule(r"deepseek|kimi", api="openai", reasoning_required=True),
    _rule(r"gemma", user_after_user=False),
    # Vendors
    _rule(vendor="openai", caching="key", max_tokens_field="max_completion_tokens"),
    _rule(vendor="openai", api="openai", reasoning_field=None, extra_content=False, call_id=".{1,40}"),
    _rule(vendor="azure", api="openai", extra_content=False, call_id=".{1,40}"),
    _rule(vendor="gemini", reasoning_field=None),
    _rule(r"gemini-[3-9]", vendor="gemini", call_signature_required=True, output_format_with_tools=True),
    _rule(vendor="mistral", stream_options=False, extra_content=False, max_temperature=1.5, **_MISTRAL),
    _rule(vendor="mistral", reasoning_field=None, reasoning_required=False),
    _rule(vendor="groq", reasoning_field="reasoning", reasoning_required=False, extra_content=False),
    _rule(r"llama", vendor="groq", reasoning_field=None, efforts=(), output_format="object"),
    _rule(vendor="deepseek", api="openai", reasoning_required=True, thinking_switch=True),
    _rule(vendor="deepseek", api="openai", output_format="object", forced_calls="without_reasoning"),
    _rule(r"deepseek-(?!chat)", vendor="deepseek", reasons_by_default=True, sampling="without_reasoning"),
    _rule(vendor="openrouter", reasoning_field="reasoning", reasoning_required=False),
    _rule(vendor="openrouter", tools_need_effort_none=False, max_tokens_field="max_tokens"),
    _rule(r"claude", vendor="openrouter", caching="breakpoints"),
    _rule(r"deepseek-v4", vendor="together", forced_calls="never"),
    _rule(vendor="xai", output_format_with_tools=True, extra_content=False),
    _rule(r"grok-4\.[56]", vendor="xai", efforts=_THREE),
    # PDFs. Other servers of the same models and APIs mostly refuse them.
    _rule(rf"gpt-4(o|\.)(?!.*(audio|search))|(?!o[13]-mini){_OPENAI_REASONER}", vendor="openai", pdfs=True),
    _rule(r"gpt-4(o|\.)|gpt-[5-9]", vendor="azure", api="responses", pdfs=True),
    _rule(r"claude(?!-3-(haiku|opus|sonnet))", vendor="anthropic", api="anthropic", pdfs=True),
    _rule(r"claude|gemini|gpt-(4o|4\.|[5-9])", vendor="openrouter", api="openai", pdfs=True),
    _rule(vendor="ollama", reasoning_field="reasoning", reasoning_required=False, forced_calls="never"),
    _rule(vendor="ollama", tool_choice_by_name=False),
    _rule(vendor="llamacpp", tool_choice_by_name=False),
    _rule(vendor="llamacpp", api="responses", output_format="none"),
)


def _domain(base_url: str) -> str:
    return ".".join((urlsplit(base_url).hostname or "").split(".")[-2:])


def is_hosted(base_url: str) -> bool:
    """Whether the address is a vendor's, rather than that of a server which somebody runs themselves."""
    return _domain(base_url) in _VENDOR_DOMAINS


def vendor_of(provider: str, base_url: str) -> str | None:
    """Whose server this is, by its address or else by its name. Any server may be given the name `openai`."""
    name = re.sub(r"[._-]", "", provider.lower())
    return _VENDOR_DOMAINS.get(_domain(base_url)) or (None if name == "openai" else name)


@lru_cache(maxsize=256)
def model_profile(provider: str, api: str, base_url: str, model: str) -> ModelProfile:
    vendor = vendor_of(provider, base_url)
    family = model.lower().rpartition("/")[2].rpartition("anthropic.")[2].removeprefix("ft:")
    fields: dict[str, Any] = {}
    for rule in _RULES:
        if rule.api in (None, api) and rule.vendor in (None, vendor) and re.match(rule.model, family):
            fields |= rule.fields
    return ModelProfile(**fields)
