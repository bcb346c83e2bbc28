"""The wheel's `famc` command. It lies outside the package, so that it starts without importing pandas."""

import os
import signal
import sys


def main() -> None:
    # Python ignores this signal, and the executable would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "famc", "bin", "famc"), sys.argv)
