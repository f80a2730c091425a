"""What the suites say that warpcheck is to find."""

import contextlib
import re
import sys
from pathlib import Path

from warpcheck import device


@contextlib.contextmanager
def finds(kind, *words, at):
    """One error, whose report has these words and quotes the line of the calling file that is marked `<- at`."""
    lines = Path(sys._getframe(2).f_code.co_filename).read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if line.endswith(f"<- {at}")]
    yield
    report = device.review()
    print(report)
    assert re.findall(r"^error\[(.*?)\]", report, re.MULTILINE) == [kind]
    assert re.search(rf"^ *{number} \|.*<- {at}$", report, re.MULTILINE)
    for word in words:
        assert word in " ".join(report.split())
