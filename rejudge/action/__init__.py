"""The steps of the GitHub Action, which action.yml runs as `python -m rejudge.action STEP`."""
