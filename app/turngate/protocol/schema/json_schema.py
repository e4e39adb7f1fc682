"""Checks a call's arguments against the whole of JSON Schema.

Users write schemas, and a small one can take for ever: references multiply the work, and patterns compile
to large programs. So only the two quick checks run in the gateway. Every other check runs in a process of
its own, with this module as its program. The kernel ends it once a check has used its CPU time.
"""

import contextlib
import re
import resource
import signal
import sys
from functools import lru_cache
from typing import Any

from msgspec import Raw

from turngate.protocol.jsonio import decode, encode
from turngate.protocol.schema.forms import standard_form

MAX_CPU_SECONDS = 1.0
MAX_PROCESS_BYTES = 1024 * 1024 * 1024
MAX_PATTERN_BYTES = 10 * 1024 * 1024
"""The size of one compiled pattern."""
QUICK_SCHEMA_BYTES = 16 * 1024
QUICK_ARGUMENT_BYTES = 128 * 1024
KEPT_VALIDATORS = 64
QUICK_WORK = 2_000_000
"""Without the keywords below, a check's work is at most the schema's size times the arguments'."""
_COSTLY_KEYWORD = re.compile(
    rb'"(?:\$\w*[rR]ef|pattern\w*|unevaluated\w*|uniqueItems|multipleOf|content[A-Z]\w*)":'
)
_MAX_QUOTED = 300


def is_quickly_valid(schema: Raw, arguments: Raw) -> bool:
    """Whether the arguments are valid and that is cheap to tell. Explaining a mismatch may not be cheap."""
    small = len(schema) <= QUICK_SCHEMA_BYTES and len(arguments) <= QUICK_ARGUMENT_BYTES
    if not small or len(schema) * len(arguments) > QUICK_WORK or _COSTLY_KEYWORD.search(schema):
        return False
    try:
        return bool(_quick_validator(bytes(schema)).is_valid(decode(arguments)))
    except ValueError:
        return False


@lru_cache(KEPT_VALIDATORS)
def _quick_validator(schema: bytes) -> Any:
    return _compile(decode(schema))


def is_quickly_enforceable(schema: Raw) -> bool:
    """Whether `schema_problem` finds nothing and that is cheap to tell."""
    cheap = len(schema) <= QUICK_SCHEMA_BYTES and not _COSTLY_KEYWORD.search(schema)
    return cheap and schema_problem(decode(schema)) is None


def schema_problem(schema: Any) -> str | None:
    """Why arguments cannot be checked against this schema, or None."""
    try:
        _compile(schema)
    except ValueError as error:
        return _describe(error)
    return None


def refusal(tool_name: str, problem: str) -> str:
    return f"host tool '{tool_name[:200]}' parameters are not a valid, self-contained JSON Schema: {problem}"


def check(schema: Any, arguments: Any) -> str | None:
    """The first thing wrong with the arguments, as `<JSON pointer>: <reason>`, or None."""
    try:
        validator = _compile(schema)
    except ValueError:
        # Such a schema is refused when it is declared, but the first release stored them. Its sessions
        # keep that release's check, which skips what it cannot read.
        from turngate.protocol.schema.arguments import mismatch

        return mismatch(arguments, schema)
    try:
        validator.validate(arguments)
    except ValueError as error:
        return _describe(error)
    return None


def _compile(schema: Any) -> Any:
    """Patterns with look-arounds or back-references backtrack, so only the limit of CPU time bounds them.

    The library's own limit is out of reach, since under `not` a pattern that met it would count as a pass.
    """
    import jsonschema_rs

    schema = standard_form(schema)
    patterns = jsonschema_rs.FancyRegexOptions(backtrack_limit=2**40, size_limit=MAX_PATTERN_BYTES)
    options: dict[str, Any] = {"offline": True, "validate_formats": False, "pattern_options": patterns}
    try:
        return jsonschema_rs.validator_for(schema, **options)
    except ValueError:
        if "$schema" in schema or b'"prefixItems":' in encode(schema):
            raise
        # TypeBox and others name no draft, and write a tuple as drafts before 2020-12 did: `items: [...]`.
        return jsonschema_rs.Draft201909Validator(schema, **options)


def _describe(error: ValueError) -> str:
    path = getattr(error, "instance_path", ())
    steps = (str(step).replace("~", "~0").replace("/", "~1") for step in path)
    return f"/{_shortened('/'.join(steps))}: {_shortened(getattr(error, 'message', str(error)))}"


def _shortened(text: str) -> str:
    """Cut out the middle, since a message first quotes the value and then says what is wrong with it."""
    return text if len(text) <= 2 * _MAX_QUOTED else f"{text[:_MAX_QUOTED]} [...] {text[-_MAX_QUOTED:]}"


def _serve() -> None:
    """Answer each line, `[schema, arguments]` or `[schema]`, with a line that holds the problem or null."""
    with contextlib.suppress(ValueError):  # macOS refuses this limit.
        resource.setrlimit(resource.RLIMIT_AS, (MAX_PROCESS_BYTES, MAX_PROCESS_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    check({}, {})  # Importing the library must not count against the first check.
    for line in sys.stdin.buffer:
        signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)  # Its signal ends the process.
        schema, *arguments = decode(line)
        problem = check(schema, *arguments) if arguments else schema_problem(schema)
        sys.stdout.buffer.write(encode(problem) + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
