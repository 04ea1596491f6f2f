import re
from contextlib import contextmanager

import pytest

from coreset import CoresetError


@contextmanager
def refused(pattern):
    """The block must raise a CoresetError whose message, as the command line words it, has this pattern."""
    with pytest.raises(CoresetError) as caught:
        yield caught
    assert re.search(pattern, caught.value.with_flags), caught.value.with_flags
