"""Posting to a webhook that fails."""

import pytest
from project import wait_until

from harness.domain.changes import Diff
from harness.nightly import webhook


@pytest.mark.parametrize(
    ("replies", "tries", "problem"),
    [
        ([503, 200], 2, None),
        ([500] * 9, 3, "HTTP 500"),
        ([404], 1, "HTTP 404"),
        ([None] * 9, 3, "ReadTimeoutError"),
    ],
)
def test_a_webhook_is_tried_a_bounded_number_of_times(hook, monkeypatch, replies, tries, problem):
    monkeypatch.setattr(webhook, "BACKOFF_S", 0)
    hook.replies = list(replies)
    sender = webhook.Webhook(hook.url, "slack", 0.2 if None in replies else 60)
    assert sender.send(Diff(old="a", new="b", changes=[]), "<!channel>") == problem
    wait_until(lambda: len(hook.bodies) == tries)
    assert hook.bodies[0]["text"] == "infermatrix, &lt;!channel&gt;: No change."
