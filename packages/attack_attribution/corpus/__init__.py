"""Attacked images on disk: a list of `Job`s goes into `generate`, and a `Corpus` comes out."""

from attack_attribution.corpus.generation import generate
from attack_attribution.corpus.jobs import Job, every_attack
from attack_attribution.corpus.store import Corpus, Record

__all__ = ["Corpus", "Job", "Record", "every_attack", "generate"]
