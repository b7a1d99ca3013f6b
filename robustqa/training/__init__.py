"""Training of the models that robustqa ships."""
