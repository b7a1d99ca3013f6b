"""Bridges to other toolkits. Those that cannot share our environment run as workers, each in its own."""
