from . import (
    arrow as arrow,
    parquet as parquet,
    tf_data as tf_data,
    tfds as tfds,
    workbook as workbook,
)
