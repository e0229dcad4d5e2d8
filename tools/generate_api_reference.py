"""Generate docs/api.md from the public API's signatures and Google-style docstrings.

Usage: python -m tools.generate_api_reference
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import intone
from intone.audio import read_audio
from intone.corpora import ReadOptions
from intone.evaluation.bootstrap import PairedDifference
from intone.evaluation.inspection import CorpusProblem
from intone.training.network_loading import extract_features, load_network
from intone.utils.filesystem import write_text

OUTPUT_PATH = Path(__file__).parents[1] / "docs/api.md"
INTRODUCTION = (
    "# API reference\n\n"
    "`python -m tools.generate_api_reference` generates this page from the docstrings."
)
# Documented objects that `intone.__all__` does not export, by import path.
ADDITIONAL_OBJECTS = {
    "intone.audio.read_audio": read_audio,
    "intone.corpora.ReadOptions": ReadOptions,
    "intone.evaluation.bootstrap.PairedDifference": PairedDifference,
    "intone.evaluation.inspection.CorpusProblem": CorpusProblem,
    "intone.nn.extract_features": extract_features,
    "intone.nn.load_network": load_network,
}
# Methods that other Intone modules call. They have no underscore, but are not public API.
INTERNAL_METHODS = {
    "contains_segment",
    "create_batch_predictor",
    "from_keywords",
    "get_span_fields",
    "join_texts",
    "to_cells",
    "to_json_fields",
    "to_summary_dict",
}
MAX_LINE_LENGTH = 100
SECTION_PATTERN = re.compile(r"^(Args|Attributes|Returns|Yields|Raises|Examples):\n", re.MULTILINE)
LIST_SECTIONS = {"Args", "Attributes", "Raises"}


def render_reference() -> str:
    """Return the Markdown of the whole page: functions, then classes, then exceptions."""
    objects = {f"intone.{name}": getattr(intone, name) for name in intone.__all__}
    objects |= ADDITIONAL_OBJECTS
    sections: dict[str, list[str]] = {"Functions": [], "Classes": [], "Exceptions": []}
    for path, value in objects.items():
        sections[get_section_title(value)].extend(render_object(path, value))
    paragraphs = [INTRODUCTION]
    for title, section_paragraphs in sections.items():
        paragraphs.append(f"## {title}")
        paragraphs.extend(section_paragraphs)
    return "\n\n".join(paragraphs) + "\n"


def get_section_title(value: Any) -> str:
    if not inspect.isclass(value):
        return "Functions"
    return "Exceptions" if issubclass(value, Exception) else "Classes"


def render_object(path: str, value: Any) -> Iterator[str]:
    """Yield the paragraphs for a function, or for a class and its public members."""
    yield f"### `{path}`"
    if not inspect.isclass(value):
        yield render_signature(value)
        yield from render_docstring(value)
        return
    for base in value.__bases__:
        if base.__name__ in intone.__all__:
            yield f"Subclass of `{base.__name__}`."
    yield from render_docstring(value)
    for name, member in vars(value).items():
        if name.startswith("_") or name in INTERNAL_METHODS:
            continue
        if isinstance(member, property):
            yield f"#### `{value.__name__}.{name}` (property)"
            yield from render_docstring(member)
        elif inspect.isroutine(member):
            method = getattr(value, name)
            yield f"#### `{value.__name__}.{name}`"
            yield render_signature(method)
            yield from render_docstring(method)


def render_signature(function: Any) -> str:
    """Return the signature as a code block, with annotations as the source spells them."""
    definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    assert isinstance(definition, ast.FunctionDef)
    for node in ast.walk(definition):
        if isinstance(node, ast.arg):
            node.annotation = unquote_annotation(node.annotation)
    parameters = re.sub(r"^(self|cls)(, |$)", "", ast.unparse(definition.args))
    parameters = parameters.replace("=", " = ")
    return_type = unquote_annotation(definition.returns)
    suffix = f" -> {ast.unparse(return_type)}" if return_type else ""
    signature = f"{definition.name}({parameters}){suffix}"
    if len(signature) > MAX_LINE_LENGTH:
        # A comma separates parameters if "*" or a name with an annotation follows it.
        lines = re.split(r", (?=\*|\w+: )", parameters)
        body = "".join(f"    {line},\n" for line in lines)
        signature = f"{definition.name}(\n{body}){suffix}"
    return f"```text\n{signature}\n```"


def unquote_annotation(annotation: ast.expr | None) -> ast.expr | None:
    if isinstance(annotation, ast.Constant) and isinstance(annotation.value, str):
        return ast.parse(annotation.value, mode="eval").body
    return annotation


def render_docstring(value: Any) -> Iterator[str]:
    """Yield the paragraphs of a docstring, with its sections converted to Markdown."""
    summary, *sections = SECTION_PATTERN.split(inspect.getdoc(value) or "")
    if summary:
        yield summary.strip()
    for title, indented_body in zip(sections[::2], sections[1::2], strict=True):
        body = textwrap.dedent(indented_body).strip()
        yield f"**{title}**"
        if title in LIST_SECTIONS:
            unwrapped_body = re.sub(r"\n +", " ", body)
            yield re.sub(r"^([*\w, ]+): ", r"- `\1`: ", unwrapped_body, flags=re.MULTILINE)
        else:
            yield body


if __name__ == "__main__":
    write_text(OUTPUT_PATH, render_reference())
