"""Model judges: a rubric, rendered over a run into a prompt, put to the vote."""
