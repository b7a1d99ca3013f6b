"""A question's graph: its AMR or its words, expanded with ConceptNet (Oh et al. 2022, sections 3 and 4.4.1)."""
