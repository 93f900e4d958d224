"""The report as one HTML file that needs no other file and no network."""

from base64 import b64encode
from functools import cache
from importlib.resources import files

import jinja2
from markupsafe import Markup

from repweave.plotting.symbols import group_symbols
from repweave.report import wording
from repweave.report.page import tables
from repweave.report.page.explorer import explorer_data
from repweave.report.page.manuscript import command, manuscript
from repweave.results import Results
from repweave.wording import number, p_value

_MEDIA_TYPES = {"svg": "image/svg+xml", "pdf": "application/pdf"}


def render_page(results: Results, figures: dict[str, dict[str, bytes]]) -> str:
    """`figures` holds each figure's files by name and format."""
    page = _templates().get_template("report.html")
    return page.render(
        study=results,
        data=results.dataset,
        figures=figures,
        symbols=group_symbols(results.dataset["group"].to_numpy()),
        explorer=explorer_data(results),
        manuscript=manuscript(results),
        command=command(results),
    )


def render_summary(results: Results, fused_map: bytes) -> str:
    summary = _templates().get_template("summary.html")
    return summary.render(study=results, data=results.dataset, fused_map=fused_map)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    templates.globals |= {"asset": _asset, "tables": tables, "wording": wording}
    templates.filters |= {
        "data_url": _data_url,
        "method": wording.method_title,
        "number": number,
        "p_value": p_value,
    }
    return templates


def _asset(name: str) -> Markup:
    return Markup((files(__name__) / "assets" / name).read_text(encoding="utf-8"))


def _data_url(content: bytes, kind: str) -> str:
    return f"data:{_MEDIA_TYPES[kind]};base64,{b64encode(content).decode()}"
