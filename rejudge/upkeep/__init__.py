"""Looking after a store: one module for each `rejudge store` command."""
