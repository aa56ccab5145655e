"""The marimo notebooks in `pages/`, what they share, and the server behind `rejudge ui`."""

PAGES = {
    "thresholds": "Thresholds",
    "delta": "Δ",
    "coverage": "Coverage",
    "runs": "Runs",
    "judge_lab": "Judge lab",
    "trends": "Trends",
}
