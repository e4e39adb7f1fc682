"""Fuzzes one of our parsers with atheris, under a cap on memory. It stops at the first input that fails."""

import argparse
import sys
import tempfile

import atheris  # type: ignore[import-untyped]

with atheris.instrument_imports(include=["turngate"]):
    import turngate.runtime.providers.apis.anthropic
    import turngate.runtime.providers.apis.openai
    import turngate.runtime.providers.apis.responses  # noqa: F401
    from tests.fuzz.targets import TARGETS, WORDS

MAX_MEMORY_MIB = 512
MAX_SECONDS_PER_INPUT = 20


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.fuzz", description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=int, default=120)
    options = parser.parse_args()
    with tempfile.NamedTemporaryFile("w") as dictionary:
        dictionary.writelines('"\\x' + word.hex(" ").replace(" ", "\\x") + '"\n' for word in WORDS)
        dictionary.flush()
        flags = {
            "max_total_time": options.seconds,
            "rss_limit_mb": MAX_MEMORY_MIB,
            "timeout": MAX_SECONDS_PER_INPUT,
            "max_len": 512,
            "dict": dictionary.name,
            "artifact_prefix": f"{tempfile.gettempdir()}/turngate-{options.target}-",
        }
        arguments = [f"-{name}={value}" for name, value in flags.items()]
        atheris.Setup([sys.argv[0], *arguments], TARGETS[options.target])
        atheris.Fuzz()


main()
