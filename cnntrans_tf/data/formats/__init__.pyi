from . import arrow as arrow, tf_data as tf_data, tfds as tfds, workbook as workbook
