"""An environment that fails or hangs while a marker file exists."""

import ctypes
import multiprocessing
import sys
import time
from pathlib import Path

from tiny_envs import Guess


class Troubled(Guess):
    """The marker holds the name of a method and a number: every step from that one on calls the method."""

    steps_by_marker = {}

    def __init__(self, marker, **arguments):
        super().__init__(**arguments)
        self.marker = Path(marker)

    def step(self, action):
        if self.marker.exists():
            trouble, first = self.marker.read_text().split()
            self.steps_by_marker[self.marker] = self.steps_by_marker.get(self.marker, 0) + 1
            if self.steps_by_marker[self.marker] >= int(first):
                getattr(self, trouble)()
        return super().step(action)

    def crash(self):
        raise RuntimeError("the link is down")

    def exit(self):
        sys.exit(0)

    def dawdle(self):
        time.sleep(0.05)

    def end_a_child(self):
        self.marker.unlink()
        context = multiprocessing.get_context("fork")
        started = context.Event()
        child = context.Process(target=lambda: (started.set(), time.sleep(30)))
        child.start()
        started.wait()
        child.terminate()
        child.join()

    def hang(self):
        self.marker.with_suffix(".hung").touch()
        time.sleep(600)

    def hang_in_c(self, library=ctypes.CDLL):
        """Locks a mutex twice, which no signal interrupts."""
        self.marker.with_suffix(".hung").touch()
        lock, mutex = library(None).pthread_mutex_lock, ctypes.create_string_buffer(128)
        lock(mutex), lock(mutex)

    def hang_with_the_gil(self):
        self.hang_in_c(ctypes.PyDLL)
