"""The figures in recorded.json, from which a benchmark may not regress."""

import json
from pathlib import Path

PATH = Path(__file__).with_name("recorded.json")
NOISE = 1.3
"""How many times worse than its record a timed figure may be."""


class Records:
    """One section of the file: a kernel's figures, or those that no kernel affects."""

    def __init__(self, section: str) -> None:
        self._section, self._measured = section, {}
        self.recorded = json.loads(PATH.read_text(encoding="utf-8")).get(section, {})

    def regression(self, name: str, value: float, lower_is_better: bool, noise: float) -> str:
        """Notes a figure, and says how it has regressed, if it has."""
        self._measured[name] = float(f"{value:.3g}")
        record = self.recorded.get(name, value)
        is_worse = value > record * noise if lower_is_better else value < record / noise
        return f"{name} is {value:,.3g}, and was {record:,.3g}" if is_worse else ""

    def write(self) -> None:
        """Replaces the records of the figures that were noted."""
        sections = json.loads(PATH.read_text(encoding="utf-8"))
        sections[self._section] = self.recorded | self._measured
        PATH.write_text(json.dumps(sections, indent=2, ensure_ascii=False) + "\n", "utf-8")
