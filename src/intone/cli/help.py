"""Registration of a command, and the layout of its `--help`.

Typer's own layout shows Python types and range expressions, such as `<list[str]>` and `[x>=0]`.
This one shows each parameter's metavar, and the examples from the command's docstring.
"""

import inspect
import os
from collections.abc import Callable
from typing import Any

from typer import Typer
from typer.core import TyperArgument, TyperCommand, TyperOption

from intone.cli.logs import set_verbosity
from intone.cli.option_groups import expand_option_groups

_EXAMPLES_HEADING = "Examples:"


def register_command(
    app: Typer, function: Callable[..., None], *, options_from_environment: bool = False
) -> None:
    """Add `function` to `app` as a subcommand of the same name, with --verbose and --quiet.

    Args:
        app: The Typer application.
        function: The command. Its docstring is the help text: a one-line summary, any further
            paragraphs, and an `Examples:` section with one shell command per line.
        options_from_environment: Whether every option has an environment variable.
    """
    description, _, examples = (inspect.getdoc(function) or "").partition(_EXAMPLES_HEADING)
    register = app.command(
        cls=_EnvironmentCommand if options_from_environment else _Command,
        description=description,
        epilog=inspect.cleandoc(examples),
    )
    register(expand_option_groups(function, set_verbosity))


class _Command(TyperCommand):
    # Typer does not export the types of `ctx` and `formatter`.

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [param for param in self.params if isinstance(param, TyperArgument)]
        return ["[OPTIONS]", *map(_format_argument_name, arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        argument_rows = []
        option_rows = []
        for param in self.get_params(ctx):
            if isinstance(param, TyperArgument):
                argument_rows.append((_format_argument_name(param), param.help or ""))
            elif isinstance(param, TyperOption):
                option_rows.append((_format_option_name(param), _describe_option(param)))
        for heading, rows in (("Arguments", argument_rows), ("Options", option_rows)):
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        if not self.epilog:
            return
        with formatter.section("Examples"):
            # Lines are not wrapped, so that each can be pasted into a shell.
            for line in self.epilog.splitlines():
                formatter.write(f"  {line}\n")


class _EnvironmentCommand(_Command):
    """Gives an option such as --max-queue the environment variable INTONE_MAX_QUEUE."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for param in self.params:
            name = param.opts[0].removeprefix("--").replace("-", "_")
            variable = f"INTONE_{name.upper()}"
            # Kubernetes sets INTONE_PORT=tcp://ADDRESS in the pods of a Service named intone.
            if not os.environ.get(variable, "").startswith("tcp://"):
                param.envvar = variable
            vars(param)["envvar_list_splitter"] = ","  # not whitespace, which a class name can have


def _format_argument_name(argument: TyperArgument) -> str:
    name = argument.metavar or argument.name.upper()
    if argument.nargs != 1:
        name += "..."
    return name if argument.required else f"[{name}]"


def _format_option_name(option: TyperOption) -> str:
    names = ", ".join(sorted(option.opts, key=lambda name: name.startswith("--")))
    if option.is_flag:
        return " / ".join([names, *option.secondary_opts])
    return f"{names} {option.metavar or option.name.upper()}"


def _describe_option(option: TyperOption) -> str:
    details = []
    if option.envvar:
        details.append(f"environment variable: {option.envvar}")
    if option.default is not None and option.show_default and not option.is_flag:
        details.append(f"default: {option.default}")
    if option.required:
        details.append("required")
    description = option.help or ""
    return f"{description} [{'; '.join(details)}]" if details else description
