"""Fuzzing of what Ferrite parses. See docs/testing.md."""
