"""An encoder's sizes."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Architecture:
    """A checkpoint's fingerprint hashes every field, so a new one would orphan stored caches."""

    vocabulary_size: int
    num_layers: int
    num_heads: int
    hidden_dim: int
    intermediate_dim: int
    max_sequence_length: int
    num_segments: int = 2
    activation: str = "gelu"
    epsilon: float = 1e-12

    @property
    def query_scale(self) -> float:
        return (self.hidden_dim // self.num_heads) ** -0.5
