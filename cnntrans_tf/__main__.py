import sys

from cnntrans_tf.cli import main

sys.exit(main())
