prompt: How do I give Kiln its token in CI?
