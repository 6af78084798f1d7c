"""The process of the `dcv` command."""

import atexit
import gc

from dcv.cli.app import app


def main() -> None:
    # Otherwise a fifth of a short command goes into searching the libraries' modules for garbage.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
    app(prog_name="dcv")


if __name__ == "__main__":
    main()
