"""Telling a webhook what changed."""

from __future__ import annotations

import time
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from harness.domain.changes import Diff
from harness.domain.results import SCHEMA
from harness.errors import BadInput, Location
from harness.report.changes import headline, news
from harness.report.text import shortened

PAUSES_S = (0.0, 1.0, 3.0)
"""Before each try."""
TRY_AGAIN = (408, 429, 500, 502, 503, 504)
MOST_LINES, MOST_CHANGES, LINE_LIMIT = 15, 200, 500


@dataclass(frozen=True)
class Webhook:
    url: str
    style: str
    timeout_s: float

    def check(self) -> None:
        try:
            parts = urlsplit(self.url)
            is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:
            raise BadInput(
                "this is not an http or https address", "Give the whole URL.", Location("--webhook")
            )

    def send(self, diff: Diff, source: str) -> str | None:
        """Why it failed, if it did. Never with the URL, which is a secret."""
        import requests

        body, problem = _body(diff, source, self.style), None
        for pause_s in PAUSES_S:
            time.sleep(pause_s)
            try:
                # Streamed, so that the reply's body is not waited for.
                with requests.post(
                    self.url, json=body, timeout=self.timeout_s, allow_redirects=False, stream=True
                ) as reply:
                    status = reply.status_code
            except (requests.RequestException, ValueError) as error:
                problem = type(error).__name__
                continue
            problem = None if 200 <= status < 300 else f"HTTP {status}"
            if status not in TRY_AGAIN:
                break
        return problem


def _body(diff: Diff, source: str, style: str) -> dict[str, Any]:
    lines = [f"- {shortened(line, LINE_LIMIT)}" for line in news(diff)]
    if len(lines) > MOST_LINES:
        lines[MOST_LINES:] = [f"- and {len(lines) - MOST_LINES} more"]
    text = "\n".join([f"infermatrix, {source}: {headline(diff)}", *lines])
    if style == "slack":
        escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        return {"text": escaped, "mrkdwn": False, "unfurl_links": False}
    brief = diff.model_copy(
        update={"changes": diff.changes[:MOST_CHANGES], "differences": diff.differences[:MOST_CHANGES]}
    )
    return {
        "schema": SCHEMA,
        "text": text,
        "regressions": len(diff.regressions),
        **brief.model_dump(mode="json"),
    }
