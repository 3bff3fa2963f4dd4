"""Completes a text experiment's settings from the model that it starts from."""

from jaxcl.config.experiment import Experiment
from jaxcl.data import DataSettings
from jaxcl.data.sources import text
from jaxcl.models import ENCODERS
from jaxcl.models.interop import pretrained
from jaxcl.models.settings import BertSettings
from jaxcl.pipeline.runs import read_checkpoint_record, stored_experiment
from jaxcl.runtime.errors import JaxclError
from jaxcl.storage.run_folder import RunFolder


def with_text_model(experiment: Experiment) -> Experiment:
    """Takes BERT's sizes, and by default the tokenizer, from the model that it starts from."""
    if not experiment.is_text:
        return experiment
    model, data = experiment.model, experiment.data
    if not (data.tokenizer or model.weights):
        raise JaxclError("a text encoder needs data.tokenizer, or model.weights that come with one")
    if model.encoder in ENCODERS and model.encoder != "bert":
        raise JaxclError(f"model.encoder {model.encoder} takes images: remove data.tokenizer")
    if experiment.method.needs_images:
        raise JaxclError(f"method {experiment.method.name!r} works only on images")
    if model.weights and (folder := RunFolder(model.weights)).is_run():
        theirs = stored_experiment(folder, read_checkpoint_record(folder)).model.bert
        model = model.replace(
            bert=theirs.replace(dropout=model.bert.dropout, pooling=model.bert.pooling)
        )
    elif model.weights and not model.weights.endswith(".safetensors"):
        model = model.replace(bert=model.bert.replace(**pretrained.bert_sizes(model.weights)))
    data = data.replace(tokenizer=data.tokenizer or model.weights)
    if model.encoder == "bert":
        _check_bert(model.bert, data)
    return experiment.replace(model=model, data=data)


def _check_bert(bert: BertSettings, data: DataSettings) -> None:
    if data.max_tokens > bert.positions:
        raise JaxclError(f"data.max_tokens is above the model's {bert.positions} positions")
    if bert.width % bert.heads:
        raise JaxclError(f"model.bert.width {bert.width} does not divide among {bert.heads} heads")
    if (needed := text.vocabulary_size(data)) > bert.vocabulary:
        raise JaxclError(f"the tokenizer has {needed} tokens, and the model only {bert.vocabulary}")
