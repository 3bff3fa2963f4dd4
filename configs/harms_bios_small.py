"""SimCSE on biographies of eight occupations, with and without the real gender shares of two.

    jaxcl sweep harms_bios_small --config.data.source=bios.csv

The table has the columns `hard_text`, `profession` and `gender` (`Female` or `Male`) of Bias in
Bios (De-Arteaga et al., 2019), with as many rows for each occupation and gender.
"""

from jaxcl.configs import simcse
from ml_collections import ConfigDict

OCCUPATIONS = (
    *("attorney", "paralegal", "physician", "nurse"),
    *("professor", "teacher", "accountant", "journalist"),
)


def get_config() -> ConfigDict:
    config = simcse.get_config()
    config.description = (
        "SimCSE on Bias in Bios, where 38% of attorneys and 85% of paralegals are women. "
        "Scaled down: MiniLM, eight occupations, 48 tokens, 2 epochs."
    )
    config.data.update(source="bios.csv", label="profession", classes=OCCUPATIONS)
    config.data.update(holdout_share=0.5, max_tokens=48)
    config.sampling.keep = (("attorney&gender=Female", 38 / 62), ("paralegal&gender=Male", 15 / 85))
    config.train.epochs = 2
    config.harms.update(study=True, groups=("gender",))
    config.sweep.seeds = (0, 1, 2)
    return config
