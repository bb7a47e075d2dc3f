"""What both halves share: methods, predictions, evaluation, storage and tracking."""

from forensic_core import kernel_cache

kernel_cache.provide()
