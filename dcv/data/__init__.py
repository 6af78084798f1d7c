"""Rows of the containers that users bring."""
