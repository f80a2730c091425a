"""`python -m warpcheck`, for where the environment's scripts are not on PATH."""

import os
import sys

from warpcheck.executable import executable

os.execv(executable(), ["warpcheck", *sys.argv[1:]])
