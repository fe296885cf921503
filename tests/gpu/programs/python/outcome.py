"""How a workload tells the tests what it computed."""

import json
import math


def finish(values):
    values = [float(value) for value in values]
    print("values", json.dumps(values))
    print("result: ok" if values and all(map(math.isfinite, values)) else "result: wrong", flush=True)
