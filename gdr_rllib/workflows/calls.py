"""What a thread is waiting for, read from its stack.

Slow work makes many calls, and stuck work stays in one, so a long validation is not taken for a hang.
"""

import sys
import traceback
from dataclasses import dataclass
from types import FrameType

# How long one call may last before the user is told. Compiling, or a remote validation, is one call.
PATIENCE_SECONDS = {"the environment": 30.0, "the remote env runners": 120.0, "a call": 600.0}
_SHOWN_FRAMES = 4


@dataclass(frozen=True)
class Call:
    """One call out of this package. Two are equal only if it has not returned between them."""

    caller: FrameType
    instruction: int
    callee: FrameType | None  # None if it is not Python

    @property
    def target(self) -> str:
        """A key of `PATIENCE_SECONDS`."""
        part, library = _module(self.caller)[1], self.callee and _module(self.callee)[0]
        if library == "ray":
            return "the remote env runners" if self.caller.f_code.co_name == "sample" else "a call"
        is_likelihood = part == "beliefs" and library not in (None, "torch")
        return "the environment" if part in ("sampling", "envs") or is_likelihood else "a call"


def current_call(thread: int) -> Call | None:
    callee = None
    for frame in _frames(thread):
        if _module(frame)[0] == "gdr_rllib":
            return Call(frame, frame.f_lasti, callee)
        callee = frame
    return None


def whereabouts(thread: int, call: Call) -> str:
    """The line that made the call, and the innermost lines under it."""
    frames = _frames(thread)
    inner = frames[: frames.index(call.caller)] if call.caller in frames else []
    shown = [call.caller, *reversed(inner[:_SHOWN_FRAMES])]
    return "".join(traceback.StackSummary.extract((frame, frame.f_lineno) for frame in shown).format())


def _frames(thread: int) -> list[FrameType]:
    """Innermost first."""
    return [frame for frame, _ in traceback.walk_stack(sys._current_frames()[thread])]


def _module(frame: FrameType) -> list[str]:
    return [*str(frame.f_globals.get("__name__")).split("."), ""]
