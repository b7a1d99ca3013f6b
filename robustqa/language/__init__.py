"""Linguistic analysis of questions."""
