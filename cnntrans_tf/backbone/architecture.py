"""An encoder's sizes."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Architecture:
    """A checkpoint's fingerprint hashes these. It must leave a new field out at its default."""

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

    @property
    def query_scale(self) -> float:
        return (self.hidden_dim // self.num_heads) ** -0.5
