"""A result that a notebook shows as its verdict."""

from typing import Any

import yaml


class ShownResult(dict[str, Any]):
    """This is the plain dictionary of a result, with a form for notebooks to show."""

    def _repr_html_(self) -> str:
        from fairjudge.report.page import render_summary

        return render_summary(self)


for _dumper in (yaml.SafeDumper, yaml.Dumper):
    yaml.add_representer(ShownResult, yaml.SafeDumper.represent_dict, _dumper)
