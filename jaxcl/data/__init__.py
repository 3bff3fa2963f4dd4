"""Sources of examples with an id, labels and groups; their order; their way to the device."""

from jaxcl.data.dataset import Dataset, Split
from jaxcl.data.load import load_dataset
from jaxcl.data.settings import DataSettings

__all__ = ["DataSettings", "Dataset", "Split", "load_dataset"]
