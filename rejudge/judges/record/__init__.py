"""The `outputs` record that judges of one run see, built from the store alone and only as far as they look."""
