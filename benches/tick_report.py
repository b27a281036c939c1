"""The body's figures, as the table and the chart of docs/benchmarks.md."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from recorded import NOISE, Records

DOCS = Path(__file__).parent.parent / "docs"
_BETWEEN = re.compile(r"(?<=<!-- make chart -->\n).*?(?=<!-- end -->)", re.DOTALL)
_COLOURS = {"Numba": "#d08a2e", "enliven": "#2f6fb3", "memory floor": "#9aa0a6"}


def three_digits(number: float) -> str:
    return f"{float(f'{number:.3g}'):,g}"


@dataclass(frozen=True)
class Row:
    what: str
    ours: str
    against: str
    ratio: float
    at_least: float = 0
    under: float = 0
    is_cost: bool = False
    """Whether a lower ratio is better. One with a target `under` is a cost too."""
    noise: float = NOISE

    @property
    def is_missed(self) -> bool:
        return self.ratio < self.at_least or 0 < self.under <= self.ratio

    def __str__(self) -> str:
        target = f"under {self.under:,}" if self.under else ""
        target = f"{self.at_least:,}" if self.at_least else target
        target = f"**{target}, missed**" if self.is_missed else target
        ratio = three_digits(self.ratio)
        return f"| {self.what} | {self.ours} | {self.against} | {ratio} | {target} |"


@dataclass
class TickReport:
    records: Records
    rows: list[Row] = field(default_factory=list)
    bars: dict[str, dict[str, float]] = field(default_factory=dict)
    """Milliseconds, by workload and then by engine."""

    def add(self, *rows: Row) -> None:
        """Fails the benchmark if one has regressed. A missed target only shows in the table."""
        self.rows += rows
        found = [
            self.records.regression(it.what, it.ratio, it.is_cost or it.under > 0, it.noise)
            for it in rows
        ]
        assert not any(found), "\n".join(filter(None, found))

    def table(self) -> str:
        head = ["| | enliven | Against | Ratio | Target |", "|---|---|---|---|---|"]
        return "".join(f"{it}\n" for it in [*head, *self.rows])

    def write(self, machine: str) -> None:
        page = DOCS / "benchmarks.md"
        text, found = _BETWEEN.subn(
            lambda _: f"{self.table()}\n{machine}\n", page.read_text(encoding="utf-8")
        )
        assert found == 1, f"{page} has lost its markers"
        page.write_text(text, encoding="utf-8")
        self._draw(DOCS / "ticks.png")

    def _draw(self, path: Path) -> None:
        from matplotlib.figure import Figure

        figure = Figure(figsize=(8, 3.6), layout="constrained")
        panels = figure.subplots(len(self.bars))
        for axes, (workload, times) in zip(panels, self.bars.items(), strict=True):
            bars = axes.barh(list(_COLOURS), [times[it] for it in _COLOURS])
            for bar, colour in zip(bars, _COLOURS.values(), strict=True):
                bar.set_color(colour)
            axes.bar_label(bars, [f"{three_digits(times[it])} ms" for it in _COLOURS], padding=4)
            axes.set_title(workload, loc="left", fontsize=10, fontweight="bold")
            axes.set(xticks=[], xlim=(0, 1.12 * max(times.values())))
            axes.invert_yaxis()
            axes.spines[["top", "right", "bottom"]].set_visible(False)
        figure.suptitle(
            "One tick of a million beings, on one core. Shorter is better.", fontsize=11
        )
        figure.savefig(path, dpi=110, metadata={"Software": None})
