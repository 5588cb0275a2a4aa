"""Posting a night's changes to a webhook."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from harness.domain.changes import Diff
from harness.domain.results import SCHEMA
from harness.errors import BadInput, Location
from harness.report.changes import headline, news
from harness.report.text import shortened

RETRIES, BACKOFF_S = 2, 1.5
RETRIED_STATUSES = (408, 429, 500, 502, 503, 504)
MOST_LINES, MOST_CHANGES, LINE_LIMIT = 15, 200, 500


@dataclass(frozen=True)
class Webhook:
    """Where to post, and in which `style`: json or slack."""

    url: str
    style: str
    timeout_s: float

    def check(self) -> None:
        """Raise BadInput if the URL is not one that can be posted to."""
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
        """Post the changes. Return why that failed, if it did, without the URL, which is a secret."""
        import requests
        from requests.adapters import HTTPAdapter
        from urllib3 import Retry

        retry = Retry(
            RETRIES,
            allowed_methods=None,
            status_forcelist=RETRIED_STATUSES,
            backoff_factor=BACKOFF_S,
            raise_on_status=False,
            # A server could otherwise hold the night up for as long as it likes.
            respect_retry_after_header=False,
        )
        body = _body(diff, source, self.style)
        with requests.Session() as session:
            session.mount(f"{urlsplit(self.url).scheme}://", HTTPAdapter(max_retries=retry))
            try:
                # The reply is streamed, so that its body is not waited for.
                with session.post(
                    self.url, json=body, timeout=self.timeout_s, allow_redirects=False, stream=True
                ) as reply:
                    return None if 200 <= reply.status_code < 300 else f"HTTP {reply.status_code}"
            except (requests.RequestException, ValueError) as error:
                # After the last try, the cause lies inside urllib3's MaxRetryError.
                return type(getattr(next(iter(error.args), None), "reason", error)).__name__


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
