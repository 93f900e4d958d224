"""The report's files. matplotlib is imported only once something is drawn."""

from pathlib import Path

from repweave.results import Results

PAGE = "report.html"
FORMATS = ("svg", "pdf", "png")


def report_files(results: Results | None = None) -> list[str]:
    """The relative paths of this study's report, or all that any report can have."""
    return [PAGE, *(f"figures/{name}.{kind}" for name in _figures(results) for kind in FORMATS)]


def write_report(results: Results, folder: Path) -> None:
    """Write the page and the figures into a folder that nobody else writes to."""
    from repweave import figures
    from repweave.report.page import render_page

    (folder / "figures").mkdir(parents=True, exist_ok=True)
    drawn: dict[str, dict[str, bytes]] = {}
    for name in _figures(results):
        figure = getattr(figures, name)(results)
        drawn[name] = {kind: figure.to_bytes(kind) for kind in FORMATS}
        for kind, content in drawn[name].items():
            (folder / "figures" / f"{name}.{kind}").write_bytes(content)
    (folder / PAGE).write_text(render_page(results, drawn), encoding="utf-8")


def summary_html(results: Results) -> str:
    """The verdict, the fused map and the table of methods, to be shown inside a notebook."""
    from repweave.figures import fused_map
    from repweave.report.page import render_summary

    return render_summary(results, fused_map(results).to_bytes("svg"))  # type: ignore[attr-defined]


def _figures(results: Results | None) -> list[str]:
    always = ["fused_map", "separability", "dendrogram", "maps"]
    return [*always, "matches"] if results is None or "match" in results.dataset else always
