"""Profiles the kernels of cutlass_ext, or describes the installation."""

import argparse
import sys
from collections.abc import Sequence
from typing import NoReturn

from cutlass_ext._info import describe_installation
from cutlass_ext._profiler.command import profile
from cutlass_ext._profiler.options import UsageError, add_options

_INTERRUPTED = 130  # As a shell reports SIGINT.


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """Without the usage, which would bury the message."""
        self.exit(2, f"{self.prog}: error: {message}\n")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="python -m cutlass_ext", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="print what a bug report needs")
    profile_parser = commands.add_parser("profile", help="verify and time products beside PyTorch")
    add_options(profile_parser)
    options = parser.parse_args(arguments)
    if options.command == "info":
        print(describe_installation())
        return 0
    try:
        return profile(options)
    except (UsageError, OSError) as error:
        profile_parser.error(str(error))
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return _INTERRUPTED


if __name__ == "__main__":
    sys.exit(main())
