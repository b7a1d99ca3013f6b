"""English ConceptNet, or any table of triples, as an indexed store on disk."""
