category: build
expected_files: [docs/build/plugins.md]
answer: order given
