"""Judges that take one run at a time. This file imports nothing, so that workers load only their own half."""
