"""What both halves share: methods, predictions, evaluation, storage and tracking."""
