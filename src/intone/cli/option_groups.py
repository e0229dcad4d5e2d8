"""Option groups: options that are declared once, and that a command receives as one value."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any


@dataclass(frozen=True)
class OptionGroup:
    """`Annotated` metadata that replaces a command's parameter with several options.

    Attributes:
        build_value: Its parameters are the options, or other groups. The command receives its
            return value.
    """

    build_value: Callable[..., Any]


def expand_option_groups(
    function: Callable[..., Any], setup: Callable[..., None] | None = None
) -> Callable[..., Any]:
    """Return a wrapper of `function` whose signature lists the options of its groups.

    Args:
        function: A command, or the `build_value` of a group.
        setup: Declares additional options, and is called with their values before `function`.
    """
    builders: dict[str, Callable[..., Any]] = {}
    parameters: list[inspect.Parameter] = []
    for parameter in _list_parameters(function):
        metadata = getattr(parameter.annotation, "__metadata__", [None])[0]
        if isinstance(metadata, OptionGroup):
            builders[parameter.name] = expand_option_groups(metadata.build_value)
            parameters += _list_parameters(builders[parameter.name])
        else:
            parameters.append(parameter)
    if setup:
        parameters += _list_parameters(setup)

    @wraps(function)
    def call_function(**arguments: Any) -> Any:
        def call_with_options(target: Callable[..., Any]) -> Any:
            names = [parameter.name for parameter in _list_parameters(target)]
            return target(**{name: arguments.pop(name) for name in names})

        if setup:
            call_with_options(setup)
        group_values = {name: call_with_options(builder) for name, builder in builders.items()}
        return function(**arguments, **group_values)

    vars(call_function)["__signature__"] = inspect.Signature(parameters)
    call_function.__annotations__ = {
        parameter.name: parameter.annotation for parameter in parameters
    }
    return call_function


def _list_parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    # Return annotations may name types that are imported only for type checkers.
    signature = inspect.signature(function, annotation_format=Format.FORWARDREF)
    return [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for parameter in signature.parameters.values()
    ]
