"""Print the oldest version that pyproject.toml allows of each dependency, and of these extras'."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = [line for extra in sys.argv[1:] for line in project["optional-dependencies"][extra]]
for requirement in project["dependencies"] + extras:
    floor = re.match(r"([^<>]+)>=([\d.]+)", requirement)
    if floor is None:
        sys.exit(f"{requirement} states no oldest version.")
    print(f"{floor[1]}=={floor[2]}")
