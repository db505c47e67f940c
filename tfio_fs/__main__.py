import sys

from tfio_fs.cli import main

sys.exit(main())
