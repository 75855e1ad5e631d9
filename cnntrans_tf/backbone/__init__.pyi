from . import (
    encoder as encoder,
    engine as engine,
    int8 as int8,
    loading as loading,
    packing as packing,
    presets as presets,
)
