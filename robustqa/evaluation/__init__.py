"""Plans and scores a run, and stores its results."""
