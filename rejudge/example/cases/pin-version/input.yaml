prompt: How do I pin the version of Kiln?
