"""Runs a config's tasks, extracting or fine-tuning where one needs it."""

import dataclasses
import functools
from typing import Any

import numpy as np
from jax.sharding import Mesh

from jaxcl.config.experiment import Experiment
from jaxcl.config.loader import load_config, with_absolute_paths
from jaxcl.data import inputs
from jaxcl.features import Embedder, Features, read_features
from jaxcl.pipeline.extract import embed_dataset, features_folder, source_name
from jaxcl.pipeline.models import (
    StoredModel,
    read_model,
)
from jaxcl.pipeline.pretrain import trained
from jaxcl.pipeline.resources import Loader, start_devices
from jaxcl.pipeline.runs import read_checkpoint_record
from jaxcl.pipeline.task_configs import fine_tuning_config, task_data
from jaxcl.probes import scores
from jaxcl.probes.tasks import FineTuning, Task
from jaxcl.runtime import hosts
from jaxcl.runtime.errors import JaxclError
from jaxcl.runtime.logs import logger
from jaxcl.storage.digests import digest
from jaxcl.storage.run_folder import RunFolder


@dataclasses.dataclass
class Transfer:
    folder: RunFolder
    experiment: Experiment
    features: Features
    load: Loader

    def run_tasks(self) -> dict[str, Any]:
        return {task.title: self._run(task) for task in self.experiment.tasks}

    def data_digests(self) -> dict[str, str]:
        """Names the content of each task's own data, so that a change to it is noticed."""
        tasks = [task for task in self.experiment.tasks if task.data and self.folder.is_run()]
        return {task.title: self.load(task_data(self.experiment, task)).digest for task in tasks}

    def _run(self, task: Task) -> dict[str, Any]:
        if (task.data or isinstance(task, FineTuning)) and not self.folder.is_run():
            raise JaxclError(
                f"task {task.title} needs a checkpoint: name the run, not its features"
            )
        logger.info(f"Task: {task.title}")
        if isinstance(task, FineTuning):
            label, found = self._fine_tune(task)
        else:
            features = self._features_for(task) if task.data else self.features
            columns = {name: split.columns for name, split in features.splits.items()}
            label = task.check(columns, self.experiment.task_label(task) or features.label)
            found = hosts.on_leader(lambda: task.score(features, label, self.experiment.probe))
        source = (task.data or {}).get("source")
        about = {
            "kind": task.kind,
            "label": label,
            "source": source,
            "is_accuracy": task.is_accuracy,
        }
        return about | found

    @functools.cached_property
    def _mesh(self) -> Mesh:
        return start_devices(self.experiment)

    def _features_for(self, task: Task) -> Features:
        data = task_data(self.experiment, task)
        dataset, record = self.load(data), read_checkpoint_record(self.folder)
        # Two tasks may cut one source in different ways.
        out = features_folder(self.folder, record, f"{source_name(data)}_{dataset.digest[:8]}")
        experiment = with_absolute_paths(self.experiment.replace(data=data))
        stored = StoredModel(read_model(self.folder, record, experiment), experiment, record)
        return read_features(embed_dataset(stored, dataset, self._mesh, out))

    def _fine_tune(self, task: FineTuning) -> tuple[str, dict[str, Any]]:
        dataset = self.load(task_data(self.experiment, task))
        experiment = fine_tuning_config(self.experiment, task, dataset, self._mesh)
        experiment = load_config(experiment, {"model.weights": str(self.folder.path)})
        # Changing the task starts another run, and overwrites nothing.
        recipe = digest(experiment.identity(), dataset.digest, self.features.meta["weights_digest"])
        folder = RunFolder(self.folder.path / "tasks" / f"{task.title}-{recipe[:8]}")
        with trained(experiment, folder, lambda _: dataset) as plan:
            model = read_model(folder, read_checkpoint_record(folder), plan.experiment)
        split = dataset.splits[str(dataset.evaluation)]
        split = split.take(split.columns[dataset.label] >= 0)
        examples, size = (
            inputs.for_evaluation(split, experiment.data).examples,
            experiment.features.batch_size,
        )
        embedder = Embedder(model, plan.mesh, plan.precision)
        logits = embedder.embed_all(examples, len(split), size, ("logits",))["logits"]
        ranking = np.argsort(-logits)[:, : scores.TOP]
        found = scores.accuracies(ranking, split.columns[dataset.label], dataset.num_classes)
        measures = {name: {"value": found[name]} for name in ("top1", "top5", "balanced")}
        return dataset.label, {"scores": {"fine-tuned": measures}, "labels": len(plan.order.rows)}
