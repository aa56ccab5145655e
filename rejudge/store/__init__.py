"""The event-sourced store: Parquet segments, the commit log that names them, and DuckDB views over both."""
