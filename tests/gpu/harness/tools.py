"""The programs and libraries that the command line names."""

import argparse
import shutil
from dataclasses import dataclass
from pathlib import Path

from .verdict import Skip


def executable(name: str) -> str:
    found = shutil.which(name)
    if not found:
        raise argparse.ArgumentTypeError(f"{name} is not an executable")
    return absolute(found)


def absolute(path: str) -> str:
    return str(Path(path).absolute())


@dataclass(frozen=True)
class Tools:
    streamscope: str
    optional: dict[str, str | None]

    @staticmethod
    def add_arguments(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("streamscope", type=executable, help="the binary to test")
        parser.add_argument("--samples", type=executable, metavar="BIN", help="streamscope-samples")
        parser.add_argument("--nsys", type=executable, metavar="BIN", help="Nsight Systems, to compare with")
        parser.add_argument("--cupti12", type=absolute, metavar="LIB", help="a libcupti.so.12")
        parser.add_argument("--wheel", type=absolute, metavar="FILE", help="streamscope's wheel")

    @classmethod
    def from_arguments(cls, args: argparse.Namespace) -> "Tools":
        return cls(args.streamscope, {flag: getattr(args, flag) for flag in ("samples", "nsys", "cupti12", "wheel")})

    def need(self, flag: str) -> str:
        path = self.optional[flag]
        if not path:
            raise Skip(f"needs --{flag}")
        return path
