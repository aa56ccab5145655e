# Copy to .github/workflows/, and replace OWNER and REF with where you take rejudge from.
name: Agent evals
on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read
  pull-requests: write

# Two jobs on one branch would each save a history that lacks the other's runs.
concurrency:
  group: evals-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  evals:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: npm install --global @anthropic-ai/claude-code
      - uses: OWNER/rejudge@REF
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          suite: eval.yaml
          command: run
          options: --max-cost 10
          history-key: ${{ secrets.REJUDGE_HISTORY_KEY }}
          on-inconclusive: warn-if-keyless
