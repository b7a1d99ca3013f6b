"""Scripts that a bridge's own interpreter runs. It may be as old as Python 3.8, and has no robustqa to import."""
