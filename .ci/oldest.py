"""Print pip constraints that hold each dependency to the lowest version that pyproject.toml declares."""

import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = [names for extra, names in project["optional-dependencies"].items() if extra != "dev"]
for requirement in (requirement for names in (project["dependencies"], *extras) for requirement in names):
    name, lowest = requirement.partition(";")[0].split(">=")
    # The dev extra pins torch.
    if name != "torch":
        print(f"{name.partition('[')[0]}=={lowest}")
