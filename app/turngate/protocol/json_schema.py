"""Checks a call's arguments against the whole of JSON Schema.

Users write schemas, and a small one can take for ever: references multiply the work, and patterns compile
to large programs. So only `is_quickly_valid` runs in the gateway. Every other check runs in a process of its
own, `python -m turngate.protocol.json_schema`, which the kernel ends once a check has used its CPU time.
"""

import contextlib
import operator
import re
import resource
import signal
import sys
from functools import reduce
from typing import Any

from msgspec import Raw

from turngate.protocol.jsonio import decode, encode

MAX_CPU_SECONDS = 1.0
MAX_PROCESS_BYTES = 1024 * 1024 * 1024
MAX_PATTERN_BYTES = 10 * 1024 * 1024
"""The size of one compiled pattern."""
QUICK_SCHEMA_BYTES = 16 * 1024
QUICK_ARGUMENT_BYTES = 128 * 1024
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
        return bool(_compile(decode(schema)).is_valid(decode(arguments)))
    except ValueError:
        return False


def check(schema: Any, arguments: Any) -> str | None:
    """The first thing wrong with the arguments, as `<JSON pointer>: <reason>`, or None.

    What cannot be enforced is ignored, so that the tool can still be called.
    """
    while True:
        try:
            return _first_problem(_compile(schema), arguments)
        except ValueError as error:
            if not _remove_pattern(schema, getattr(error, "instance_path", [])):
                break
    # The schema is malformed, or refers to another document. Jan's subset skips what it cannot read.
    from turngate.protocol.arguments import mismatch

    return mismatch(arguments, schema)


def _compile(schema: Any) -> Any:
    import jsonschema_rs

    linear_time = jsonschema_rs.RegexOptions(size_limit=MAX_PATTERN_BYTES)
    return jsonschema_rs.validator_for(
        schema, offline=True, validate_formats=False, pattern_options=linear_time
    )


def _first_problem(validator: Any, arguments: Any) -> str | None:
    import jsonschema_rs

    try:
        validator.validate(arguments)
    except jsonschema_rs.ValidationError as error:
        steps = (str(step).replace("~", "~0").replace("/", "~1") for step in error.instance_path)
        return f"/{_shortened('/'.join(steps))}: {_shortened(error.message)}"
    return None


def _shortened(text: str) -> str:
    """Cut out the middle, since a message first quotes the value and then says what is wrong with it."""
    return text if len(text) <= 2 * _MAX_QUOTED else f"{text[:_MAX_QUOTED]} [...] {text[-_MAX_QUOTED:]}"


def _remove_pattern(schema: Any, path: list[str | int]) -> bool:
    """Remove the keyword at `path` if it is a pattern: one that needs backtracking, or is too large."""
    with contextlib.suppress(LookupError, TypeError):
        if path[-1] == "pattern":
            del reduce(operator.getitem, path[:-1], schema)["pattern"]
            return True
    return False


def _serve() -> None:
    """Answer each line `[schema, arguments]` with a line that holds the problem, or null."""
    with contextlib.suppress(ValueError):  # macOS refuses this limit.
        resource.setrlimit(resource.RLIMIT_AS, (MAX_PROCESS_BYTES, MAX_PROCESS_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    check({}, {})  # Importing the library must not count against the first check.
    for line in sys.stdin.buffer:
        signal.setitimer(signal.ITIMER_PROF, MAX_CPU_SECONDS)  # Its signal ends the process.
        sys.stdout.buffer.write(encode(check(*decode(line))) + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
