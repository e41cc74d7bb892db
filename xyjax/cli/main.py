"""The `xyjax` command."""

import os
import sys
import traceback

from absl import app

from xyjax.cli import flags
from xyjax.errors import RequestError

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
            raise RequestError(f"{name!r} is not one of {', '.join(flags.COMMANDS)}.")
        given, arguments = flags.parse(name, words[1:])
        from xyjax.cli import commands  # After the flags, so that a slip is reported at once.

        return 0 if commands.dispatch(name, given, arguments) else UNTRUSTED
    except KeyboardInterrupt:
        message, status = "Interrupted. Repeat the command to resume.", INTERRUPTED
    except Exception as error:
        message, status = _explain(error, debug="--debug" in words)
    # A file's name may hold a line break, and the message must stay one line.
    print("xyjax:", "\\n".join(message.splitlines()), file=sys.stderr)
    return status


def _explain(error: Exception, debug: bool) -> tuple[str, int]:
    """The message and the exit status. A fault in xyjax itself also prints its traceback."""
    foreseen = RequestError | OSError | FloatingPointError | MemoryError | RuntimeError
    if debug or not isinstance(error, foreseen):
        traceback.print_exception(error)
    if isinstance(error, RequestError):
        example = f" For example: {error.command}" if error.command else ""
        return flags.as_flags(str(error)) + example, BAD_REQUEST
    if isinstance(error, foreseen):
        # XLA follows its first line with pages of detail.
        return flags.as_flags(str(error).partition("\n")[0]) or type(error).__name__, FAILED
    return "This is a fault in xyjax, not in the request. Please report it with the above.", FAILED


def main() -> None:
    def run(_: list[str]) -> None:
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        status = execute(sys.argv[1:])
        if status not in (0, UNTRUSTED):
            # An orderly exit would wait for work in flight, and for processes that may have died.
            sys.stdout.flush()
            os._exit(status)
        sys.exit(status)

    # Each command parses its own flags, so absl sees none.
    app.run(run, argv=sys.argv[:1])
