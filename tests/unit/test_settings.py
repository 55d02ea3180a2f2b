"""What a setting declares about itself reaches the flags, the digests and the report."""

import re

import pytest

from fairjudge import Settings
from fairjudge.cli import main
from fairjudge.report.command import settings_in_use
from fairjudge.settings.audit import AuditSettings
from fairjudge.settings.declaring import Role, setting


class WithAnother(Settings):
    tone: str = setting("calm", "a setting of a later release", Role.AT_LOAD)


def test_a_new_setting_joins_its_lists_and_at_its_default_changes_no_digest():
    assert WithAnother.names(Role.AT_LOAD) == [*Settings.names(Role.AT_LOAD), "tone"]
    before = Settings(source="adult").not_at_default()
    assert WithAnother(source="adult").not_at_default() == before
    assert WithAnother(source="adult", tone="loud").not_at_default() == before | {"tone": "loud"}


def test_the_defaults_of_fit_yield_to_what_is_given():
    settings = Settings(source="adult", defaults="fit", template="paper")
    assert settings.method == "blend"
    assert settings.template == "paper"


def test_every_setting_of_an_audit_is_declared():
    assert set(AuditSettings.names(Role.LIMIT)) == set(Settings.names(Role.LIMIT)) >= {"max_gap"}


def test_the_flags_of_single_baselines_are_listed_apart(capsys):
    with pytest.raises(SystemExit):
        main(["run", "--help-all"])
    usual, _, apart = capsys.readouterr().out.partition("only for the baseline")
    own = r"^  --(?:fcg|fairicl|fads)-"
    assert [len(re.findall(own, text, re.MULTILINE)) for text in (usual, apart)] == [0, 23]
    assert not re.search(r"^  --(out|max-gap|model) ", apart, re.MULTILINE)


def test_a_report_lists_only_the_settings_of_baselines_that_ran():
    settings = Settings(source="adult", method="fads", compare="instruct").model_dump(mode="json")
    shown = settings_in_use(settings)
    assert {"fads_clusters", "instruct_text", "omega", "k"} <= shown.keys()
    assert not [name for name in shown if name.startswith(("fcg", "fairicl"))]
