"""The judging pass, and one module for each kind of judge."""
