category: release
expected_files: [docs/release/automation.md]
answer: KILN_AUTH
