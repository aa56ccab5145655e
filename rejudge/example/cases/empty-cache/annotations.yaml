expected_files: [docs/cache.md]
answer: kiln clean --cache
