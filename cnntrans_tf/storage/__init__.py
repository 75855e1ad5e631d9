"""Local and remote paths, atomic replacement and hashes."""
