"""`gdr video`: one episode, with the belief drawn beside it."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gdr_rllib.beliefs.kinds import BeliefKind, BeliefSource, NoiseKind
from gdr_rllib.config.validation import suggestion
from gdr_rllib.errors import InputError
from gdr_rllib.paths import local_path
from gdr_rllib.sampling.hlmdp import LatentEnvs
from gdr_rllib.seeding import Stream, random_stream
from gdr_rllib.workflows.evaluation import TrainedRun, check_play_arguments
from gdr_rllib.workflows.wording import format_score

_PANEL_WIDTH, _LEAST_HEIGHT, _MARGIN, _MOST_BARS = 288, 320, 16, 8
_ONLY_ROW = np.array([0])


def record_video(
    run: Path | str,
    out: Path | str,
    *,
    belief: BeliefKind = "learned",
    noise: NoiseKind = "flicker",
    level: float = 0.0,
    group: str | None = None,
    seed: int = 0,
    switch_at: int | None = None,
) -> float:
    """Returns the episode's score."""
    out = local_path(out)
    check_play_arguments(belief, noise, [level], 1, seed, switch_at)
    if out.suffix not in (".mp4", ".gif") or out.exists():
        raise InputError(f"the video must be a new .mp4 or .gif file, not {out}")
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        os.environ.setdefault("MUJOCO_GL", "egl")
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    trained = TrainedRun(run, render_mode="rgb_array")
    trained.check_can_use(belief)
    names = trained.agent.groups
    if group is not None and group not in names:
        raise InputError(f"unknown group {group!r} ({suggestion(group, names)})")
    envs = LatentEnvs(trained.pool, BeliefSource(belief, noise, level), size=1, estimator=trained.estimator)
    envs.begin(0, random_stream(seed, Stream.TEST_EPISODES), group=None if group is None else names.index(group))
    rate = envs.instances[0].env.metadata.get("render_fps") or 30
    timing = {"fps": rate} if out.suffix == ".mp4" else {"duration": 1000 / rate, "loop": 0}
    title = f"{belief} belief" + ("" if trained.finished else ", unfinished run")
    out.parent.mkdir(parents=True, exist_ok=True)
    try:
        with imageio.get_writer(out, **timing) as writer:
            for frame in _frames(envs, trained, title, switch_at):
                writer.append_data(frame)
        return envs.score(0)
    except BaseException:
        out.unlink(missing_ok=True)
        raise
    finally:
        envs.close()
        trained.pool.close()


def _frames(envs: LatentEnvs, trained: TrainedRun, title: str, switch_at: int | None) -> Iterator[np.ndarray]:
    font = ImageFont.load_default(16)
    ended = False
    while True:
        scene: object = envs.instances[0].env.render()
        if not isinstance(scene, np.ndarray):
            raise InputError("the environment gives no picture for render_mode='rgb_array'")
        # Video codecs want sides that are multiples of 16.
        width, height = (
            -(-side // 16) * 16 for side in (scene.shape[1] + _PANEL_WIDTH, max(len(scene), _LEAST_HEIGHT))
        )
        frame = Image.new("RGB", (width, height), "white")
        frame.paste(Image.fromarray(scene))
        _draw_belief(ImageDraw.Draw(frame), envs, title, font, left=scene.shape[1] + _MARGIN, height=height)
        yield np.asarray(frame)
        if ended:
            return
        if envs.lengths[0] == switch_at:
            envs.switch_group(0)
        step = envs.step(trained.policy.act(envs.observations()), _ONLY_ROW)
        ended = bool(step.terminated[0] or step.truncated[0])


def _draw_belief(
    draw: ImageDraw.ImageDraw,
    envs: LatentEnvs,
    title: str,
    font: ImageFont.FreeTypeFont | ImageFont.ImageFont,
    *,
    left: int,
    height: int,
) -> None:
    belief, truth, full = envs.beliefs.values[0], int(envs.groups[0]), _PANEL_WIDTH - 2 * _MARGIN
    draw.text(
        (left, _MARGIN), f"{title}\nstep {envs.lengths[0]}, return {format_score(envs.returns[0])}", "black", font
    )
    shown = sorted({truth, *np.argsort(-belief)[:_MOST_BARS].tolist()})
    spacing = min(52, (height - 80) // len(shown))
    for place, group in enumerate(shown):
        top, is_true = 72 + place * spacing, group == truth
        draw.text((left, top), envs.model.group_names[group][:20] + (" (true)" if is_true else ""), "black", font)
        draw.text((left + full, top), f"{belief[group]:.0%}", "black", font, anchor="ra")
        for share, colour in ((1.0, "#e6e6e6"), (float(belief[group]), "#009e73" if is_true else "#d55e00")):
            draw.rectangle((left, top + 20, left + share * full, top + max(23, spacing - 14)), colour)
