# actionlint checks the GitHub Action and its example workflows.
if [ ! -x .venv/actionlint/bin/actionlint ]; then
    micromamba create --quiet --yes --prefix "$PWD/.venv/actionlint" --channel conda-forge actionlint=1.7.12
fi
export PATH="$PATH:$PWD/.venv/actionlint/bin"
