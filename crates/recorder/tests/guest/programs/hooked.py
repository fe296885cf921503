"""Starts the recorder, for a program whose slices are looked at."""

import ctypes
import gc
import os
import time

gc.disable()


def start():
    ctypes.CDLL(os.environ["RECORDER"]).InitializeInjection()
    # The interpreter gets to the recorder's pending call here.
    time.sleep(0.001)
