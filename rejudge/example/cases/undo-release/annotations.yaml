category: release
expected_files: [docs/release/shipping.md]
answer: 30 minutes
