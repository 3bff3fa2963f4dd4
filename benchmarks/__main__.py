"""Runs a suite of benchmarks, prints its tables, and saves every figure as soon as it is known."""

import argparse

from benchmarks import gpu_suites, kit, suites
from benchmarks.session import Session


def main() -> None:
    names = {n: getattr(module, n) for module in (suites, kit, gpu_suites) for n in module.__all__}
    listing = "\n".join(f"  {name:8} {suite.__doc__}" for name, suite in names.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=f"{__doc__}\n\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("suite", choices=names)
    parser.add_argument("--cifar10", metavar="FOLDER", help="holds train.npz and test.npz")
    parser.add_argument("--photos", metavar="FOLDER", help="holds train/CLASS/*.JPEG")
    parser.add_argument("--features", metavar="FOLDER", help="a feature folder with labels")
    parser.add_argument("--rows", type=int, default=128_000, help="for suites that name it")
    parser.add_argument("--batch-size", type=int, default=256, help="for `slimming`")
    parser.add_argument("--steps", type=int, default=50, help="for `slimming`")
    parser.add_argument("--toy", action="store_true", help="rehearse at a tiny size")
    parser.add_argument("--out", metavar="FOLDER", default="runs/benchmarks")
    options = parser.parse_args()
    names[options.suite](Session(options))


if __name__ == "__main__":
    main()
