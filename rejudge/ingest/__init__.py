"""From folders of traces to rows: layouts find runs, readers decode them, and identity places them."""
