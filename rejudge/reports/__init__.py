"""Writers: each turns plain results into one format. All text from the store passes through masking."""
