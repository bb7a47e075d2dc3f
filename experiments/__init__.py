"""Configured, tracked runs of both halves, and the tables and benchmarks made from them."""
