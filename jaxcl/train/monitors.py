"""Optional looks at a run in progress: sample views, kNN accuracy and a profiler trace."""

import contextlib
import io

import jax
import numpy as np
from PIL import Image

from jaxcl.data import Split, inputs
from jaxcl.data.decoding.pixel_format import as_rgb8
from jaxcl.data.feed import Feed, Streamed
from jaxcl.data.subsets import spread_rows
from jaxcl.features import Embedder
from jaxcl.methods import Model, Weights
from jaxcl.probes.knn import knn_ranking
from jaxcl.probes.rows import Rows, Scaling
from jaxcl.storage.files import write_bytes
from jaxcl.storage.run_folder import RunFolder
from jaxcl.train.plan import Plan
from jaxcl.train.state import StepConfig
from jaxcl.train.step import Metrics, make_batch

_SAMPLES = 12
_SAMPLE_SIDE = 80
_MONITOR_ROWS = 50_000


def save_sample_views(plan: Plan, feed: Feed, folder: RunFolder) -> None:
    """Draws images of the first batch in a row, above the views that the first step sees."""
    rows = plan.order.batches(0, 1)[0, :_SAMPLES]
    examples = feed.examples(rows)
    first = _first_views(examples, rows, plan.recipe)
    views = [np.rint(255 * np.clip(view, 0, 1)).astype(np.uint8) for view in first]
    cell = _SAMPLE_SIDE + 4
    sheet = Image.new("RGB", (len(rows) * cell, (1 + len(views)) * cell), "white")
    for line, images in enumerate(map(as_rgb8, [examples["image"], *views])):
        for place, image in enumerate(images):
            tile = Image.fromarray(image).resize((_SAMPLE_SIDE,) * 2, Image.Resampling.BOX)
            sheet.paste(tile, (place * cell, line * cell))
    content = io.BytesIO()
    sheet.save(content, "PNG")
    write_bytes(folder.views, content.getvalue())


@jax.jit
def _first_views(
    examples: dict[str, jax.Array], rows: jax.Array, step_config: StepConfig
) -> list[jax.Array]:
    return list(make_batch(Streamed(examples), rows, step_config, 0, None).views)


class KnnMonitor:
    """Scores `pre` on validation rows, never on the split that results are reported on."""

    def __init__(self, plan: Plan, start: int) -> None:
        self._plan, self._last = plan, start
        self._every = (plan.experiment.log.knn_every_epochs or 0) * plan.order.steps_per_epoch

    def measure(self, step: int, weights: Weights) -> dict[str, float]:
        if not self._every or step // self._every == self._last // self._every:
            return {}
        self._last = step
        dataset, experiment = self._plan.dataset, self._plan.experiment
        model = Model(self._plan.recipe.at(step - 1).spec, weights)
        embedder = Embedder(model, self._plan.mesh, self._plan.precision)

        def embed(split: Split, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            rows = rows[split.columns[dataset.label][rows] >= 0]
            split = split.take(rows[spread_rows(len(rows), _MONITOR_ROWS)])
            examples, size = (
                inputs.for_evaluation(split, experiment.data).examples,
                experiment.features.batch_size,
            )
            features = embedder.embed_all(examples, len(split), size, ("pre",))["pre"]
            return features, split.columns[dataset.label], np.arange(len(split))

        features, labels, rows = embed(dataset.train, np.flatnonzero(~dataset.for_validation))
        scaling, settings = Scaling.of(features, rows), experiment.probe
        bank = Rows(features, labels, rows, scaling, settings)
        validation = dataset.validation
        queries = Rows(*embed(validation, np.arange(len(validation))), scaling, settings)
        ranking = knn_ranking([bank], queries, dataset.num_classes, settings)
        return {"knn_top1": float(np.mean(ranking[:, 0] == queries.labels))}


class Profiler(contextlib.AbstractContextManager["Profiler"]):
    """Traces `steps` steps, starting after the first dispatch, which compiles."""

    def __init__(self, folder: RunFolder, steps: int | None) -> None:
        self._folder, self._steps = folder, steps
        self._until: int | None = None

    def after(self, step: int, metrics: Metrics) -> None:
        if self._steps:
            jax.block_until_ready(metrics)
            options = jax.profiler.ProfileOptions()
            options.python_tracer_level = 0
            jax.profiler.start_trace(str(self._folder.tensorboard), profiler_options=options)
            self._until, self._steps = step + self._steps, None
        elif self._until is not None and step >= self._until:
            jax.block_until_ready(metrics)
            self.__exit__()

    def __exit__(self, *_: object) -> None:
        if self._until is not None:
            self._until = None
            jax.profiler.stop_trace()
