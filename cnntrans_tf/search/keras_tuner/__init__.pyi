from . import worker as worker
