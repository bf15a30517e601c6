"""Filling the HTML templates beside this file. Every value is escaped unless marked as markup."""

import functools

import jinja2

from jaxheur.models.formatting import format_count, format_percent


def render_template(template: str, **values: object) -> str:
    return _get_environment().get_template(template).render(values)


@functools.cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxheur.report", "html"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=format_percent, format_count=format_count, figure=_format_number
    )
    return environment


def _format_number(value: float | None, format_spec: str = ".4g") -> str:
    return "-" if value is None else format(value, format_spec)
