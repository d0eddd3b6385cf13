"""The race between Ferrite and other runtimes."""
