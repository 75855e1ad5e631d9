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

    def sizes(self) -> dict[str, object]:
        """A new field must be left out at its default, or stored caches and models are lost."""
        fields = dataclasses.asdict(self)
        del fields["family"]
        if not self.relative_buckets:
            del fields["relative_buckets"]
        return fields

    @property
    def query_scale(self) -> float:
        return (self.hidden_dim // self.num_heads) ** -0.5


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
