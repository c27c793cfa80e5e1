"""Rows and columns, and which of the columns hold labels."""
