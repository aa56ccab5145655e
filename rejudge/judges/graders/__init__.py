"""The graders of `claude plugin eval`, as functions over one run."""
