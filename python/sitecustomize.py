"""Python imports this as it starts, because warpcheck's stand-in puts this folder on PYTHONPATH.

Builds may start any Python, so this file keeps to syntax that all of them know.
"""

import os
import sys

_HERE = os.path.dirname(__file__)

# Children get the folder from the stand-in again, whatever this process does to their environment.
_others = [path for path in os.environ.pop("PYTHONPATH", "").split(os.pathsep) if path and path != _HERE]
if _others:
    os.environ["PYTHONPATH"] = os.pathsep.join(_others)

if sys.version_info >= (3, 9):  # noqa: UP036
    import warpcheck.clients

    warpcheck.clients.watch()

# The installation may have a module of this name too.
_paths = list(sys.path)
_this = sys.modules.pop(__name__)
sys.path[:] = [path for path in sys.path if path != _HERE]
try:
    import sitecustomize  # noqa: F401
except ImportError:
    sys.modules[__name__] = _this
finally:
    sys.path.insert(min(_paths.index(_HERE), len(sys.path)), _HERE)
