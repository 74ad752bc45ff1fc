"""A result that is still the documented mapping, and that a notebook displays as the terminal's summary."""

import copy
import io
from typing import Any

import yaml
from rich.console import Console

from ical_ray.cli import summary
from ical_ray.cli.audit_summary import print_audit
from ical_ray.cli.export_summary import print_export
from ical_ray.cli.rivals import print_rivals
from ical_ray.cli.run_list import print_list

WIDTH = 100
_PAGE = '<pre style="line-height: 1.25">{code}</pre>'
_SUMMARIES: dict[str, Any] = {
    "inspect": summary.print_inspection,
    "train": summary.print_run,
    "audit": print_audit,
    "compare": summary.print_comparison,
    "tune": summary.print_search,
    "evaluate": summary.print_run,
    "export": print_export,
    "list": print_list,
}


class Result(dict[str, Any]):
    """The verb says which summary it has. Without one it displays as any dict, since libraries remake mappings."""

    def __init__(self, fields: Any = (), verb: str = "") -> None:
        super().__init__(fields)
        self._verb = verb
        self._as_returned = copy.deepcopy(dict(self)) if verb else None

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle is a plain dict, which loads without this package."""
        return dict, (dict(self),)

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        if self._has_summary():
            printer.text(self._summary().export_text().strip("\n"))
        else:
            printer.pretty(dict(self))

    def _repr_html_(self) -> str | None:
        """Rich escapes users' text, and Jupyter looks for no formulas in a `pre`."""
        return self._summary().export_html(inline_styles=True, code_format=_PAGE) if self._has_summary() else None

    def _has_summary(self) -> bool:
        """One that the user has edited may lack what its summary reads, and would hide what was added."""
        return self == self._as_returned

    def _summary(self) -> Console:
        """Return a console that has recorded the summary."""
        console = Console(file=io.StringIO(), record=True, width=WIDTH, force_terminal=True, force_jupyter=False)
        print_summary: Any = print_rivals if "against" in self else _SUMMARIES[self._verb]
        print_summary(self, console)
        return console


# PyYAML goes by the exact type. It would refuse a result, or write a tag that `safe_load` refuses.
yaml.SafeDumper.add_representer(Result, yaml.SafeDumper.represent_dict)
yaml.Dumper.add_representer(Result, yaml.Dumper.represent_dict)
