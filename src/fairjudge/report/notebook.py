"""A result that a notebook shows as its verdict."""

from typing import Any

import yaml


class ShownResult(dict[str, Any]):
    """In all else it is the plain dictionary."""

    def _repr_html_(self) -> str:
        from fairjudge.report.page import render_summary

        return render_summary(self)


for _dumper in (yaml.SafeDumper, yaml.Dumper):
    yaml.add_representer(ShownResult, yaml.SafeDumper.represent_dict, _dumper)
