"""An encoder's sizes."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class Architecture:
    """A checkpoint's fingerprint hashes its `sizes`."""

    vocabulary_size: int
    num_layers: int
    num_heads: int
    hidden_dim: int
    intermediate_dim: int
    max_sequence_length: int
    num_segments: int = 2
    activation: str = "gelu"
    epsilon: float = 1e-12
    relative_buckets: int = 0  # Of MPNet's attention bias.
    family: str = "bert"  # Whose block its layers are.
    position_buckets: int = 0  # Of DeBERTa's embeddings of distances, on each side.

    def sizes(self) -> dict[str, object]:
        """A new field must be left out at its default, or stored caches and models are lost."""
        fields = dataclasses.asdict(self)
        del fields["family"]
        for name in ("relative_buckets", "position_buckets"):
            if not fields[name]:
                del fields[name]
        return fields

    @property
    def query_scale(self) -> float:
        terms = 3 if self.position_buckets else 1  # The products that a score is the sum of.
        return (terms * self.hidden_dim // self.num_heads) ** -0.5

    def distance_rows(self) -> np.ndarray:
        """The row of DeBERTa's tables for each offset of a key from its query.

        The offsets run from minus to plus `max_sequence_length`. Near ones have a row each, and
        far ones share.
        """
        longest = self.max_sequence_length
        near = self.position_buckets // 2
        offsets = np.arange(-longest, longest + 1)
        distances = np.abs(offsets)
        share = np.log(np.maximum(distances, near) / near) / np.log((longest - 1) / near)
        buckets = np.where(distances <= near, distances, near + np.ceil(share * (near - 1)))
        rows = self.position_buckets - np.sign(offsets) * buckets.astype(int)
        return np.clip(rows, 0, 2 * self.position_buckets - 1)


MAX_DISTANCE = 128


def relative_buckets(count: int) -> np.ndarray:
    """The row of MPNet's bias for each offset from `-MAX_DISTANCE` to `MAX_DISTANCE`.

    Near offsets have their own, and far ones share.
    """
    offsets = np.arange(-MAX_DISTANCE, MAX_DISTANCE + 1)
    side = count // 2
    near = count // 4
    distances = np.abs(offsets)
    share = np.log2(np.maximum(distances, near) / near) / np.log2(MAX_DISTANCE / near)
    far = np.minimum(near + (share * (side - near)).astype(int), side - 1)
    return np.where(offsets > 0, side, 0) + np.where(distances < near, distances, far)
