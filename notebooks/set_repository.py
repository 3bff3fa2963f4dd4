"""Writes the address from which the notebooks install jaxcl into all of them.

python notebooks/set_repository.py https://HOST/OWNER/jaxcl
"""

import json
import sys
from pathlib import Path


def set_repository(address: str, folder: Path = Path(__file__).parent) -> None:
    for path in folder.glob("*.ipynb"):
        notebook = json.loads(path.read_text())
        for cell in notebook["cells"]:
            cell["source"] = [
                f"REPOSITORY = {json.dumps(address)}\n" if line.startswith("REPOSITORY =") else line
                for line in cell["source"]
            ]
        path.write_text(json.dumps(notebook, indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    set_repository(sys.argv[1])
