expected_files: [docs/plugins.md]
answer: order given
