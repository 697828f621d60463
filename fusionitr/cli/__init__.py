"""The ``fusionitr`` command. A subcommand's module is imported only when it is run."""

import atexit
import contextlib
import functools
import gc
import importlib
import io
import os
import sys
import warnings
from typing import Any

import click

from fusionitr.cli import options
from fusionitr.errors import FusionitrError

COMMANDS = {
    "demo": "See the method at work on a simulated trial.",
    "fit": "Group the treatments of a trial, learn a rule and write a report.",
    "predict": "Apply a saved rule to new patients.",
    "verify": "Check whether a matrix of coefficients is optimal.",
    "allocate": "Say whom to recruit next, from a trial's log.",
}
"""Each is the click command of that name in the module of that name."""


class Commands(click.Group):
    """Loads commands lazily, and turns a user's mistake into one message and exit status 1."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(importlib.import_module(f"{__name__}.{cmd_name}"), cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def main(self, *arguments: Any, **settings: Any) -> Any:
        gc.set_threshold(200_000)  # the libraries load many lasting objects, which are no garbage
        atexit.register(gc.freeze)  # nor need they be searched as Python exits
        try:  # patterns such as gene_* are for columns, so Click must not match them to files
            return super().main(*arguments, **settings, windows_expand_args=False)
        except OSError as error:  # such as a full disk behind standard output
            with contextlib.suppress(OSError):  # or Python would try the write again as it exits
                sys.stdout.close()
            sys.exit(f"Error: {error.filename or 'Cannot write the output'}: {error.strerror}.")

    def invoke(self, ctx: click.Context) -> Any:
        os.environ["MPLBACKEND"] = "agg"  # a notebook's backend may not be installed here
        if isinstance(sys.stdout, io.TextIOWrapper):  # a label must not crash a narrow console
            sys.stdout.reconfigure(errors="backslashreplace")
        once = functools.cache(lambda text: options.echo(f"Warning: {text}", err=True))
        with warnings.catch_warnings():  # each refit would repeat a warning
            warnings.showwarning = lambda message, *_, **__: once(str(message))
            try:
                return super().invoke(ctx)
            except FusionitrError as error:
                raise click.ClickException(str(error)) from None
            except MemoryError:
                raise click.ClickException("There is not enough memory for this job.") from None
            except KeyboardInterrupt:
                options.echo("\nInterrupted.", err=True)
                ctx.exit(options.INTERRUPTED)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="fusionitr")
def main() -> None:
    """Treatment rules when there are many treatments."""
