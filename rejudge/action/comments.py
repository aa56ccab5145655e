"""The one comment that a job keeps on a pull request."""

import os
from collections.abc import Iterator
from itertools import count
from typing import Any

import httpx2

from rejudge.action.workflow import cut
from rejudge.errors import RejudgeError

MOST_BYTES = 65_536
_PAGE = 100


def keep_comment(token: str, pull_request: int, id: str, markdown: str) -> None:
    marker = f"<!-- rejudge {id} -->\n"
    issues = f"repos/{os.environ['GITHUB_REPOSITORY']}/issues"
    thread, body = f"{issues}/{pull_request}/comments", {"body": cut(marker + markdown, MOST_BYTES)}
    headers = {"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"}
    try:
        with httpx2.Client(base_url=os.environ["GITHUB_API_URL"], headers=headers, timeout=30) as api:
            earlier = next((one for one in _own_comments(api, thread) if (one["body"] or "").startswith(marker)), None)
            reply = (
                api.patch(f"{issues}/comments/{earlier['id']}", json=body) if earlier else api.post(thread, json=body)
            )
            reply.raise_for_status()
    except httpx2.HTTPStatusError as error:
        status = error.response.status_code
        advice = " Give the job `permissions: {pull-requests: write}`." if status in (403, 404) else ""
        raise RejudgeError(f"GitHub answered {status}.{advice}") from None
    except (httpx2.HTTPError, ValueError) as error:
        raise RejudgeError(f"GitHub's answer did not arrive whole ({type(error).__name__}).") from None


def _own_comments(api: httpx2.Client, thread: str) -> Iterator[dict[str, Any]]:
    """Anyone can paste the marker, and could then edit the report. A workflow's or an app's token has no user."""
    me = api.get("user")
    key, mine = ("login", me.json()["login"]) if me.is_success else ("type", "Bot")
    for page in count(1):
        comments = api.get(thread, params={"per_page": _PAGE, "page": page}).raise_for_status().json()
        yield from (one for one in comments if (one["user"] or {}).get(key) == mine)
        if len(comments) < _PAGE:
            return
