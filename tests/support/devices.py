"""The devices that numeric tests run on. FUSER_TEST_DEVICES, a list with commas, overrides them."""

import os
from unittest import mock

from fuser.lowering.hardware import BUFFER_BYTES, CORES
from fuser.runtime.cuda.driver import device_count
from fuser.runtime.devices.ascend import AscendSimulator

CUDA = "cuda" if device_count() else "cuda-sim"
DEVICES = os.environ.get("FUSER_TEST_DEVICES", f"{CUDA},ascend-sim").split(",")


def small_ascend(cores, buffer_bytes=188_160):
    """Shrinks the chip of `ascend-sim`. An executable remembers the chip for each shape it met."""
    return mock.patch.object(
        AscendSimulator, "resources", {CORES: cores, BUFFER_BYTES: buffer_bytes}
    )
