"""Private: the integer program, which lies between a calibrated graph and the int8 writers."""

from edgecnn.core.plugins import modules_in

modules_in(f"{__name__}.operators")  # each file registers its lowerings
