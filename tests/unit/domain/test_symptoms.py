"""The list of symptoms, its meanings and the manual agree."""

from typing import get_args

from project import ROOT

from harness.domain.symptoms import SYMPTOMS, Symptom


def test_every_symptom_has_a_meaning_and_a_row_in_the_manual():
    assert list(SYMPTOMS) == list(get_args(Symptom))
    manual = (ROOT / "docs" / "judging.md").read_text(encoding="utf-8")
    assert [name for name, meaning in SYMPTOMS.items() if f"| `{name}` | {meaning} |" not in manual] == []
