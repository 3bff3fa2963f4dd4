"""Unsupervised SimCSE on your texts, from a pretrained MiniLM.

jaxcl run simcse --config.data.source=texts.csv
"""

from ml_collections import ConfigDict

import jaxcl


def get_config() -> ConfigDict:
    config = jaxcl.default_config()
    config.data.source = "texts.csv"
    config.model.update(encoder="bert", weights="sentence-transformers/all-MiniLM-L6-v2")
    config.model.update(head="linear", head_output=384)
    config.method.name = "simcse"
    config.optimizer.update(learning_rate=3e-5, weight_decay=0)
    config.train.update(batch_size=64, epochs=1, warmup_epochs=0)
    config.features.batch_size = 64
    return config
