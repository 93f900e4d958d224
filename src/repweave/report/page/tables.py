"""A study's numbers in the shapes in which the page shows them."""

from pathlib import PureWindowsPath
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from repweave.report.wording import CRITERIA, method_title
from repweave.results import Results
from repweave.wording import number


class Estimate(NamedTuple):
    value: str
    interval: str  # empty if there is none


class Cell(NamedTuple):
    text: str
    depth: float  # of its shade, from 0 to 1


def estimate(row: "pd.Series[float]", criterion: str, prefix: str = "") -> Estimate:
    """From a row of `Results.separability`."""
    low, high = (row.get(f"{prefix}{criterion}_{end}", np.nan) for end in ("low", "high"))
    digits = CRITERIA[criterion].digits
    return Estimate(number(row[criterion], digits), _interval(low, high, digits))


def gain(results: Results, criterion: str) -> Estimate:
    data, digits = results.dataset.sel(criterion=criterion), CRITERIA[criterion].digits
    interval = _interval(float(data["gain_low"]), float(data["gain_high"]), digits)
    return Estimate(number(float(data["gain"]), digits, signed=True), interval)


def shaded(values: xr.DataArray, low: float, high: float, digits: int) -> list[list[Cell]]:
    depths = np.nan_to_num(np.clip((values.to_numpy() - low) / ((high - low) or 1), 0, 1))
    return [
        [Cell(number(value, digits), round(depth, 2)) for value, depth in zip(*row, strict=True)]
        for row in zip(values.to_numpy(), depths, strict=True)
    ]


def best_models(results: Results, method: str) -> list[tuple[str, str, list[tuple[str, Estimate]]]]:
    """For each region: its yardstick, and its three best models with their scores."""
    data = results.dataset.sel(match_method=method)
    scores = np.stack([data[name].to_numpy() for name in ("match", "match_low", "match_high")])
    models, rows = data["model"].to_numpy(), []
    for i, region in enumerate(data["region"].to_numpy()):
        match, low, high = scores[:, :, i]
        best = [
            (str(models[m]), Estimate(number(match[m], 3), _interval(low[m], high[m], 3)))
            for m in np.argsort(-match, kind="stable")[:3]
        ]
        rows.append((str(region), number(float(data["yardstick"][i]), 3), best))
    return rows


def members(results: Results) -> pd.DataFrame:
    """A row of text per member, without the columns that would say nothing."""
    data, clusters = results.dataset, results.clusters
    columns = {
        "Group": clusters["group"].to_list(),
        "Subject": clusters["subject"].to_list(),
        # The page gets mailed, so the folders stay private. Windows paths split at both slashes.
        "File": [PureWindowsPath(file).name for file in data["file"].to_numpy()],
        "Units": [f"{count:,}" for count in data["units"].to_numpy()],
        "Dropped units": [f"{count:,}" for count in data["dropped_units"].to_numpy()],
        "Missing stimuli": [f"{count:,}" for count in data["missing_stimuli"].to_numpy()],
        "Cluster": [str(cluster) for cluster in clusters["cluster"]],
        "Stability": [number(value) for value in clusters["stability"]],
    }
    if "reliability" in data:
        for metric, row in zip(data["metric"].values, data["reliability"].values, strict=True):
            columns[f"Reliability, {method_title(metric)}"] = [number(value, 3) for value in row]
    columns["SHA-256"] = [digest[:10] for digest in data["digest"].to_numpy()]
    filled = {name: texts for name, texts in columns.items() if set(texts) - {"", "–"}}
    return pd.DataFrame(filled, index=clusters.index)


def _interval(low: float, high: float, digits: int) -> str:
    return "" if np.isnan(low + high) else f"{number(low, digits)} to {number(high, digits)}"
