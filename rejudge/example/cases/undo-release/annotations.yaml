expected_files: [docs/release.md]
answer: 30 minutes
