"""The thesis's Table 6.1, and how our rows stand against it."""

from collections.abc import Iterator, Sequence

from experiments.thesis.scoring import DISTANCES
from experiments.thesis.workspace import Row

COLUMNS = tuple(name + suffix for name in DISTANCES for suffix in ("", "_worst"))
# fmt: off
_ROWS = {
    ("hg_vae", 8): (.63, .79, .15, .22, .054, .079, 11.22, 4.01, 58.73, 27.60, 49.17, 22.65),
    ("hg_vae", 16): (.593, .751, .124, .202, .046, .064, .255, 0., 46.53, 2.27, 39.19, 5.13),
    ("implicit_gan", 8):
        (.035, .087, .059, .157, .003, .007, 76.94, 7.60, 63.98, 33.23, 93.88, 86.39),
    ("implicit_gan", 16):
        (.037, .074, .091, .274, .0028, .0064, 63.38, 12.55, 43.40, 12.88, 94.17, 83.18),
    ("forward_kl", 8):
        (.039, .087, .028, .093, .004, .010, 84.76, 64.93, 86.40, 71.46, 93.42, 83.85),
    ("forward_kl", 16):
        (.054, .113, .048, .172, .007, .016, 67.19, 40.61, 70.39, 34.98, 81.99, 59.53),
    ("reverse_kl", 8):
        (.025, .055, .039, .125, .003, .011, 80.61, 50.93, 80.98, 62.56, 95.90, 84.66),
    ("reverse_kl", 16):
        (.023, .075, .106, .302, .0036, .0119, 85.32, 62.31, 50.46, 7.08, 90.30, 64.29),
}
# fmt: on
TABLE = {key: dict(zip(COLUMNS, values, strict=True)) for key, values in _ROWS.items()}
_EMD_FACTOR = 3
_CEILING_POINTS = 1.5


def _bars(row: Row, ceiling: Row) -> Iterator[tuple[str, str, float]]:
    """What `row` is held against: a column, the bar's name and its height."""
    if row["method"].startswith("multiscale"):
        rivals = [values for (_, size), values in TABLE.items() if size == row["size"]]
        for column in COLUMNS:
            is_emd = column.startswith("emd")
            best = (min if is_emd else max)(rival[column] for rival in rivals)
            yield column, "thesis_best", best
            if column in DISTANCES and is_emd:
                yield column, "third_of_thesis_best", best / _EMD_FACTOR
            elif column in DISTANCES:
                yield column, "near_ceiling", ceiling[column] - _CEILING_POINTS
    else:
        namesake = TABLE.get((str(row.get("loss", row["method"])), row["size"]), {})
        yield from ((column, "thesis", value) for column, value in namesake.items())


def verdicts(rows: Sequence[Row]) -> list[Row]:
    """Each of our figures beside its bar. `rows` holds an `exact` one for every size."""
    ceilings = {row["size"]: row for row in rows if row["method"] == "exact"}
    found = []
    for row in rows:
        for column, bar, height in _bars(row, ceilings[row["size"]]):
            holds = row[column] <= height if column.startswith("emd") else row[column] >= height
            labels = {"method": row["method"], "size": row["size"], "metric": column, "bar": bar}
            found.append(labels | {"ours": row[column], "target": height, "holds": int(holds)})
    return found
