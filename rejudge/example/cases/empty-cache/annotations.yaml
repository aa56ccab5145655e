category: build
expected_files: [docs/build/cache.md]
answer: kiln clean --cache
