"""Render the Jinja templates of the self-contained HTML reports."""

import jinja2

from intone.reports.tables import format_percent

_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("intone.reports"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters["percent"] = format_percent


def render_page(template_name: str, **context: object) -> str:
    """Render templates/`template_name`.html, with every value of `context` HTML-escaped."""
    return _ENVIRONMENT.get_template(f"{template_name}.html").render(**context)
