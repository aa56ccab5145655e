"""HTML for the report, the notebooks and the API's results. All text passes through `elements`."""
