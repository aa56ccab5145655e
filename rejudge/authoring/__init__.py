"""Writing and checking suites. Code observes, a model may add judgement, and code checks what the model said."""
