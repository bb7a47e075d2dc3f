"""Packet sizes as words (the numbers of their 10-byte bins), and as Zhuo et al.'s letters."""

import numpy as np

LETTERS = "ACDEFGHIKLMNPQRSTVWY"
BIN_WIDTH = 10
LARGEST = 1500
_CODES = np.frombuffer(LETTERS.encode(), np.uint8)


def words(sizes: np.ndarray, width: int = BIN_WIDTH) -> np.ndarray:
    """Bin numbers, from 0 (largest outgoing) up. Larger packets keep their direction."""
    return (LARGEST - np.clip(sizes, -LARGEST, LARGEST)) // width


def vocabulary_size(width: int = BIN_WIDTH) -> int:
    """The number of distinct words."""
    return 2 * LARGEST // width + 1


def spell(numbers: np.ndarray) -> str:
    """Two letters for each number in 0..399."""
    return _CODES[np.column_stack(np.divmod(numbers, len(LETTERS)))].tobytes().decode()


def digits(letters: str) -> np.ndarray:
    """Each letter's place in the alphabet."""
    return np.searchsorted(_CODES, np.frombuffer(letters.encode(), np.uint8))


def sizes_of(letters: str) -> np.ndarray:
    """The signed size at the middle of each word's bin."""
    numbers = digits(letters).reshape(-1, 2) @ [len(LETTERS), 1]
    return LARGEST - numbers * BIN_WIDTH - BIN_WIDTH // 2
