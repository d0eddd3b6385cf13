"""The jobs behind ./x. They use only the standard library."""
