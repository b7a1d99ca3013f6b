"""lm-evaluation-harness scores our items, and we do the statistics. Nothing here imports the harness."""
