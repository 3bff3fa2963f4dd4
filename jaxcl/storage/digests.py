"""Short names for content."""

import hashlib

import numpy as np


def digest(*parts: object) -> str:
    """Hashes arrays by shape and bytes, and anything else by its text."""
    hasher = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            hasher.update(f"{part.shape}".encode())
            hasher.update(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)
        else:
            hasher.update(f"{part!r};".encode())
    return hasher.hexdigest()[:16]


def row_digest(row: np.ndarray) -> int:
    """Hashes one image or embedding to 64 bits, so that equal ones can be found."""
    return int.from_bytes(hashlib.sha256(row.tobytes()).digest()[:8])


def row_digests(rows: np.ndarray) -> np.ndarray:
    return np.fromiter(map(row_digest, rows), np.uint64, len(rows))
