from . import parquet as parquet, tf_data as tf_data, tfds as tfds, workbook as workbook
