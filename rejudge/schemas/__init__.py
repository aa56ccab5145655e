"""The shapes of events, suites, verdicts and tables. Nothing here does I/O."""
