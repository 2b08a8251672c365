"""A small process that speaks for its parent while C code holds Python's lock, and no thread there can run.

Its input has a zero byte for each of the parent's heartbeats, and a byte for each signal that the parent gets.
It hands the stop signals back, since the parent's own handlers wait for the main thread.
"""

import os
import select
import signal
import sys

STACK_SIGNAL = signal.SIGXFSZ  # makes the parent print its stack; harmless, since Python otherwise ignores it
SAVE_BEGINS, SAVE_ENDS = 254, 255  # a large save holds the lock too, and must not be cut short
_TICK_SECONDS = 0.5


def watch(parent: int, patience: float, grace: float) -> None:
    silence, stopping, reported, saves = 0.0, False, False, 0
    while os.getppid() == parent:
        if select.select([0], [], [], _TICK_SECONDS)[0]:
            if not (news := os.read(0, 4096)):
                return
            if stops := bytes(number for number in news if number in (signal.SIGINT, signal.SIGTERM)):
                stopping = True
                os.write(1, stops)
            saves += news.count(SAVE_BEGINS) - news.count(SAVE_ENDS)
            silence = 0.0 if 0 in news else silence
            continue
        silence += 0 if saves else _TICK_SECONDS  # not the clock, which runs on under Ctrl-Z
        if stopping and silence >= grace:
            try:
                _say("killed in C code that lets nothing more be saved. What was saved earlier is whole.")
            finally:
                os.kill(parent, signal.SIGKILL)
            return
        if silence >= patience and not reported:
            reported = True
            _say(f"stuck for {silence:.0f} s in C code. Ctrl-C or SIGTERM ends the process.")
            os.kill(parent, STACK_SIGNAL)


def _say(message: str) -> None:
    print(f"gdr: {message}", file=sys.stderr, flush=True)


if __name__ == "__main__":
    watch(int(sys.argv[1]), float(sys.argv[2]), float(sys.argv[3]))
