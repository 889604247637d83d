"""Names the machine, for the record of a result."""

from __future__ import annotations

from functools import cache

import cpuinfo


@cache
def cpu_name() -> str:
    """The processor's model. Some processors give none. The first call takes about a second."""
    return cpuinfo.get_cpu_info().get("brand_raw", "unknown")
