"""The altair charts of the notebooks and the HTML report. They draw what `metrics` gives, and work nothing out."""
