prompt: How do I empty the build cache?
