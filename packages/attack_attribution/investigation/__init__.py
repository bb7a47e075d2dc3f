"""Investigating with more than a suspect's pixels: the classifier, or the original."""
