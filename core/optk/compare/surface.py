"""Drawing the optimizers' paths on a 2D test function, as a picture and an animation."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from optk.compare.charts import style_numbers
from optk.errors import InputError
from optk.events import Job, Progress
from optk.optim.update import Update
from optk.recipe.optimizers import OptimizerSettings
from optk.report.plots import figure, line_style
from optk.storage import replacing

_FRAMES = 40


class Surface(NamedTuple):
    height: Callable[[Any, Any], Any]
    start: tuple[float, float]
    box: tuple[float, float, float, float]  # left, right, bottom, top
    steps: int
    minimum: tuple[float, float] | None


def beale(x: Any, y: Any) -> Any:
    return (1.5 - x + x * y) ** 2 + (2.25 - x + x * y**2) ** 2 + (2.625 - x + x * y**3) ** 2


def rosenbrock(x: Any, y: Any) -> Any:
    return (1 - x) ** 2 + 100 * (y - x**2) ** 2


SURFACES = {
    "beale": Surface(beale, (1.0, 1.5), (-1, 4, -1.5, 2), 300, (3, 0.5)),
    "saddle": Surface(lambda x, y: x**2 - y**2, (-1.0, 1e-4), (-1.2, 1.2, -0.4, 1.2), 200, None),
    "rosenbrock": Surface(rosenbrock, (-1.2, 1.5), (-2, 2, -1, 3), 600, (1, 1)),
}
_LEARNING_RATES = [2.0**power for power in range(-14, 6)]
_LONGEST_STEP = 0.4  # along either axis; a path with a longer step counts as unstable
# The saddle has no minimum to tune for, so all optimizers but Adadelta use this learning rate.
_SADDLE_LEARNING_RATE = 0.02


def draw_surface(name: str, optimizers: Sequence[str], out: Path) -> Job[dict[str, Any]]:
    if name not in SURFACES:
        raise InputError(f"{name} is not a surface. Choose from {', '.join(SURFACES)}.")
    surface, files = SURFACES[name], [out / f"{name}.png", out / f"{name}.gif"]
    if existing := next(filter(Path.exists, files), None):
        raise InputError(f"{existing} exists. Remove it, or choose another --out.")
    paths, learning_rates = {}, {}
    for done, optimizer in enumerate(optimizers):
        yield Progress("Descending", done, len(optimizers))
        learning_rates[optimizer], paths[optimizer] = _best_path(surface, optimizer)
    yield Progress("Descending", len(optimizers), len(optimizers))
    out.mkdir(parents=True, exist_ok=True)
    labelled_paths = {
        f"{optimizer}, learning rate {learning_rates[optimizer]:.2g}": path
        for optimizer, path in paths.items()
    }
    _draw(surface, name, labelled_paths, style_numbers(list(paths)), files)
    ends = {
        optimizer: {"lr": learning_rates[optimizer], "end": path[-1].tolist()}
        for optimizer, path in paths.items()
    }
    return {"surface": name, "files": list(map(str, files)), "optimizers": ends}


def descend(surface: Surface, optimizer: str, learning_rate: float) -> NDArray[np.float64]:
    """Return an optimizer's path, [points, 2]. It ends early if it leaves the box."""
    point = torch.tensor([surface.start], dtype=torch.float64, requires_grad=True)
    point.grad = gradient = torch.zeros_like(point)
    try:
        settings = OptimizerSettings(name=optimizer, lr=learning_rate, weight_decay=0)
    except ValueError as error:
        raise InputError(f"{optimizer} is not an optimizer. `--help` lists them.") from error
    # The point is named like a block's matrix, so that Muon trains it and not its AdamW fallback.
    update = Update({"body.blocks.0.point": point}, settings)
    path = [surface.start]
    while len(path) <= surface.steps and _inside(surface, path[-1]):
        gradient.copy_(torch.autograd.grad(surface.height(*point[0]), point)[0])
        update.step(learning_rate)
        with update.evaluation_weights():
            path.append(tuple(point[0].tolist()))
    return np.array(path)


def _inside(surface: Surface, point: Sequence[float]) -> bool:
    left, right, bottom, top = surface.box
    return left <= point[0] <= right and bottom <= point[1] <= top


def _best_path(surface: Surface, optimizer: str) -> tuple[float, NDArray[np.float64]]:
    """Return the learning rate whose path is stable and lowest in its second half, and the path."""
    if surface.minimum is None:
        learning_rate = 1.0 if optimizer == "adadelta" else _SADDLE_LEARNING_RATE
        return learning_rate, descend(surface, optimizer, learning_rate)
    paths = {
        learning_rate: descend(surface, optimizer, learning_rate)
        for learning_rate in _LEARNING_RATES
    }

    def cost(learning_rate: float) -> tuple[bool, float]:
        path = paths[learning_rate]
        longest_step = np.abs(np.diff(path, axis=0)).max()
        unstable = not _inside(surface, path[-1]) or longest_step > _LONGEST_STEP
        second_half = path[len(path) // 2 :]
        return bool(unstable), float(surface.height(*second_half.T).mean())

    best = min(_LEARNING_RATES, key=cost)
    return best, paths[best]


def _draw(
    surface: Surface,
    title: str,
    paths: dict[str, NDArray[np.float64]],
    styles: list[int],
    files: list[Path],
) -> None:
    from matplotlib.animation import PillowWriter

    left, right, bottom, top = surface.box
    x, y = np.meshgrid(np.linspace(left, right, 300), np.linspace(bottom, top, 300))
    heights = surface.height(x, y)
    with figure(8.4, 4.8) as canvas:
        axes = canvas.add_subplot(xlim=(left, right), ylim=(bottom, top), title=title)
        axes.contour(
            x,
            y,
            np.log1p(heights - heights.min()) if surface.minimum else heights,
            25,
            colors="0.8",
            linewidths=0.7,
        )
        axes.plot(*surface.start, "ko", *(surface.minimum or (0, 0)), "k*", markersize=9, zorder=3)
        lines = [
            axes.plot(*path.T, markevery=[-1], **line_style(style))[0]
            for style, path in zip(styles, paths.values(), strict=True)
        ]
        canvas.legend(lines, paths, loc="outside right upper", frameon=False)
        with replacing(files[0], new=True) as scratch:
            canvas.savefig(scratch, format="png", dpi=110)
        canvas.set_layout_engine("none")
        longest, writer = max(map(len, paths.values())), PillowWriter(fps=10)
        with replacing(files[1], new=True) as scratch, writer.saving(canvas, scratch, dpi=75):
            # Frames are spaced quadratically, because the paths move fastest at the start.
            frame_steps = np.linspace(0, 1, _FRAMES) ** 2 * (longest - 1)
            for step in frame_steps.round().astype(int):
                for line, path in zip(lines, paths.values(), strict=True):
                    line.set_data(*path[: step + 1].T)
                axes.set_title(f"{title}, step {step}")
                writer.grab_frame()
