"""The speed suite: `python -m benchmarks [NAME...]`, from the top of the repository."""

import importlib
import sys
from pathlib import Path

import torch
from threadpoolctl import threadpool_limits

if __name__ == "__main__":
    found = sorted(
        path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if "def main(" in path.read_text()
    )
    if unknown := set(sys.argv[1:]) - set(found):
        sys.exit(f"unknown benchmark {unknown.pop()!r}: choose from {', '.join(found)}")
    torch.set_num_threads(1)
    with threadpool_limits(1):
        for name in sys.argv[1:] or found:
            importlib.import_module(f"benchmarks.{name}").main()
