"""The data and settings that a task stands for, and checks of them before pretraining starts."""

from jax.sharding import Mesh

from jaxcl.augment import ViewGroups
from jaxcl.config.experiment import Experiment
from jaxcl.config.loader import load_config, validate
from jaxcl.data import Dataset, DataSettings
from jaxcl.pipeline.resources import Loader
from jaxcl.probes.tasks import FineTuning, Task
from jaxcl.train.plan import make_plan, training_rows

_FINE_TUNING = {
    "method.name": "fine_tune",
    "model.head": "none",
    "views.crop_area": (0.5, 1.0),
    "views.jitter_probability": 0,
    "views.grey_probability": 0,
    "views.blur_probability": 0,
    "views.solarise_probability": 0,
    "views.size": None,
    "views.count": 1,
    "views.extra": (),
    "overlay.drop_probability": 0,
    "optimizer.learning_rate": 1e-3,
    "train.epochs": 30,
}
_FINE_TUNING_BATCH = 128


def task_data(experiment: Experiment, task: Task) -> DataSettings:
    data = experiment.data
    if task.data:
        base = data.for_source(task.data["source"]) if "source" in task.data else data
        values = (
            base.model_dump()
            | task.data
            | {"image_size": data.image_size, "channels": data.channels}
        )
        data = validate(DataSettings, values, f"task {task.title}", "data")
    if isinstance(task, FineTuning):  # It trains on its label.
        data = data.replace(label=experiment.task_label(task) or data.label)
    return data


def fine_tuning_config(
    experiment: Experiment, task: FineTuning, dataset: Dataset, mesh: Mesh
) -> Experiment:
    """Keeps the encoder, its preprocessing and the machine's settings, and replaces the recipe."""
    kept = ("seed", "model", "overlay", "checkpoint", "devices", "kernels")
    base = Experiment(data=task_data(experiment, task), **{k: getattr(experiment, k) for k in kept})
    views = ViewGroups(a=experiment.views.a, b=experiment.views.b)
    base = base.replace(views=views, features=experiment.features.replace(layers=()))
    usual = {"method.label_share": task.label_share, "train.precision": experiment.train.precision}
    tuning = load_config(load_config(base, _FINE_TUNING | usual), task.overrides)
    if "train.batch_size" in task.overrides:
        return tuning
    batch_size = min(_FINE_TUNING_BATCH, len(training_rows(tuning, dataset)))
    return load_config(tuning, {"train.batch_size": max(batch_size // mesh.size, 1) * mesh.size})


def check_tasks(experiment: Experiment, own: Dataset, load: Loader, mesh: Mesh) -> None:
    for task in experiment.tasks:
        data = task_data(experiment, task)
        dataset = own if data == experiment.data else load(data)
        columns = {name: split.columns for name, split in dataset.splits.items()}
        task.check(columns, experiment.task_label(task) or dataset.label)
        if isinstance(task, FineTuning):
            make_plan(fine_tuning_config(experiment, task, dataset, mesh), dataset, mesh)
