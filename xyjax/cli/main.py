"""The `xyjax` command."""

import os
import sys

from absl import app

from xyjax.cli import flags

_HELP = {"-h", "--help", "-help", "--helpshort", "--helpfull"}
FAILED, BAD_REQUEST, UNTRUSTED, INTERRUPTED = 1, 2, 3, 130


def execute(words: list[str]) -> int:
    """Runs one command line, and gives its exit status."""
    name = words[0] if words else ""
    if _HELP & set(words) or not words:
        print(flags.usage(name) if name in flags.COMMANDS else flags.overview())
        return 0 if words else BAD_REQUEST
    try:
        if name not in flags.COMMANDS:
            raise ValueError(f"{name!r} is not one of {', '.join(flags.COMMANDS)}.")
        given, arguments = flags.parse(name, words[1:])
        from xyjax.cli import commands  # After the flags, so that a slip is reported at once.

        return 0 if commands.dispatch(name, given, arguments) else UNTRUSTED
    except KeyboardInterrupt:
        message, status = "Interrupted. Repeat the command to resume.", INTERRUPTED
    except ValueError as error:
        message, status = str(error), BAD_REQUEST
    except (OSError, ArithmeticError, MemoryError, RuntimeError) as error:
        message, status = str(error) or type(error).__name__, FAILED
    print(f"xyjax: {message.splitlines()[0]}", file=sys.stderr)
    return status


def main() -> None:
    def run(_: list[str]) -> None:
        status = execute(sys.argv[1:])
        if status not in (0, UNTRUSTED):
            # An orderly exit would wait for work in flight, and for processes that may have died.
            sys.stdout.flush()
            os._exit(status)
        sys.exit(status)

    # Each command parses its own flags, so absl sees none.
    app.run(run, argv=sys.argv[:1])
