category: setup
expected_files: [docs/install.md]
answer: kiln init
