name: rejudge
description: Judge a coding agent's runs, gate on the result, and report it in the step summary and the pull request.
branding: {icon: check-circle, color: green}

inputs:
  suite:
    description: The suite's file or folder.
    required: true
  command:
    description: score, to judge traces that exist, or run, to run the agent first.
    default: score
  paths:
    description: For score, the traces' files or folders, one a line. By default, the suite's usual runs folder.
  working-directory:
    description: Where the command runs.
    default: .
  options:
    description: More options of the command, such as --threshold 0.8 --max-cost 5. Quotes group words; nothing expands.
  against:
    description: The experiment or branch to be no worse than, or none. By default, a pull request's base branch.
  llm:
    description: Whether to ask models, true or false. By default, yes unless GitHub withholds secrets from the job.
  on-inconclusive:
    description: What exit status 3 does to the job. One of fail, warn and warn-if-keyless.
    default: fail
  history-key:
    description: A secret of 32 characters or more, to keep the store encrypted in the Actions cache.
  store:
    description: Your own store, such as s3://bucket/prefix, in place of history-key.
  comment:
    description: Whether to keep one comment on the pull request up to date, true or false.
    default: "true"
  name:
    description: Tells apart the comments and histories of jobs that share a suite, as those of a matrix do.
  token:
    description: For the comment. It needs the permission to write to pull requests.
    default: ${{ github.token }}
  packages:
    description: What your Python judges import, as the lines of a requirements file.
  python-version:
    description: The Python that rejudge and your judges run on.
    default: "3.12"

outputs:
  decision:
    description: pass, fail, inconclusive or error.
    value: ${{ steps.gate.outputs.decision }}
  reports:
    description: A folder with report.md and, if the suite was judged, summary.json and junit.xml.
    value: ${{ steps.gate.outputs.reports }}

# No expression is expanded inside a script, so inputs stay text. A secret reaches only the steps that need it.
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false

    - id: install
      name: Install rejudge
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        PACKAGES: ${{ inputs.packages }}
        PLACES: ${{ inputs.store }} ${{ inputs.paths }}
      run: |
        venv="$RUNNER_TEMP/rejudge-venv"
        "$PYTHON" -I -m venv "$venv"
        printf '%s\n' "$PACKAGES" >"$venv/requirements.txt"
        if [[ "$PLACES" == *://* ]]; then extras=action,s3; else extras=action; fi
        "$venv/bin/pip" install --quiet "${GITHUB_ACTION_PATH}[$extras]" --requirement "$venv/requirements.txt"
        echo "python=$venv/bin/python" >>"$GITHUB_OUTPUT"

    - id: plan
      name: Check the inputs
      shell: bash
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        HISTORY_KEY: ${{ inputs.history-key }}
        INPUT_SUITE: ${{ inputs.suite }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_PATHS: ${{ inputs.paths }}
        INPUT_WORKING_DIRECTORY: ${{ inputs.working-directory }}
        INPUT_OPTIONS: ${{ inputs.options }}
        INPUT_AGAINST: ${{ inputs.against }}
        INPUT_LLM: ${{ inputs.llm }}
        INPUT_ON_INCONCLUSIVE: ${{ inputs.on-inconclusive }}
        INPUT_STORE: ${{ inputs.store }}
        INPUT_COMMENT: ${{ inputs.comment }}
        INPUT_NAME: ${{ inputs.name }}
      run: '"$PYTHON" -I -m rejudge.action plan'

    - id: fetch
      if: steps.plan.outputs.cache-prefix != ''
      uses: actions/cache/restore@v5
      with:
        path: ${{ steps.plan.outputs.cache-path }}
        key: ${{ steps.plan.outputs.cache-key }}
        restore-keys: ${{ steps.plan.outputs.cache-prefix }}

    - id: unseal
      name: Decrypt the history
      if: steps.plan.outputs.cache-prefix != ''
      shell: bash
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        PLAN: ${{ steps.plan.outputs.plan }}
        HISTORY_KEY: ${{ inputs.history-key }}
      run: '"$PYTHON" -I -m rejudge.action unseal'

    - id: gate
      name: Judge the runs
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        PLAN: ${{ steps.plan.outputs.plan }}
      # In one stream, so that no text from a trace can arrive after workflow commands are resumed.
      run: 'exec "$PYTHON" -I -m rejudge.action gate 2>&1'

    - id: seal
      name: Encrypt the history
      if: steps.plan.outputs.saves == 'true'
      shell: bash
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        PLAN: ${{ steps.plan.outputs.plan }}
        HISTORY_KEY: ${{ inputs.history-key }}
      run: '"$PYTHON" -I -m rejudge.action seal'

    - id: upload
      if: steps.seal.outputs.sealed == 'true'
      uses: actions/cache/save@v5
      with:
        path: ${{ steps.plan.outputs.cache-path }}
        key: ${{ steps.plan.outputs.cache-key }}

    - id: conclude
      name: Report
      shell: bash
      env:
        PYTHON: ${{ steps.install.outputs.python }}
        PLAN: ${{ steps.plan.outputs.plan }}
        DECISION: ${{ steps.gate.outputs.decision }}
        TOKEN: ${{ inputs.token }}
      run: '"$PYTHON" -I -m rejudge.action conclude'
