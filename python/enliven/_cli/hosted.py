"""An `LlmMind` from the command's options."""

import argparse
from dataclasses import asdict
from typing import Any

from enliven._cli.log import remark
from enliven._cli.options import DEFAULT_BUDGET
from enliven._minds.llm.budget import Budget
from enliven._minds.llm.mind import LlmMind
from enliven._minds.llm.stats import Prices


class Hosted:
    def __init__(self, spec: str, options: argparse.Namespace, **settings: Any) -> None:
        self._budget = DEFAULT_BUDGET if options.budget is None else options.budget
        if options.timeout is not None:
            settings["timeout"] = options.timeout
        if options.prices is not None:
            settings["prices"] = Prices(**options.prices)
        budget = Budget(calls=self._budget)
        self.mind = LlmMind(spec, budget=budget, base_url=options.base_url, **settings)
        self.name = self.mind._line.model.name
        if options.budget is None:
            remark(f"{self.name} gets at most {self._budget} calls. --budget N changes that.")

    def figures(self) -> dict[str, Any]:
        return {"model": self.name, "budget": self._budget, **asdict(self.mind.stats)}
