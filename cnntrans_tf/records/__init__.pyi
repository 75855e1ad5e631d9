from . import beam as beam, datasets as datasets, tfrecords as tfrecords
from .cache_cleanup import free_cache as free_cache, list_cache as list_cache
from .extraction import extract as extract
from .features import Features as Features, FeatureSpec as FeatureSpec
from .labelled import read_labelled as read_labelled, write_labelled as write_labelled
from .store import FeatureStore as FeatureStore
