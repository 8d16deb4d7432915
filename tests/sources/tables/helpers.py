from pathlib import Path

import numpy as np

ODOURS = ["apple", "café au lait", "mint, fresh", "NA", "pine", "lime; ripe", "musk", "smoke"]
COUNTS = np.random.default_rng(1).poisson(4, (8, 4))


def write(text, name="x.csv", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name
