"""Libraries that use CUPTI or the Sanitizer API and do nothing else, so that no tool can cost less."""

import shutil
from pathlib import Path

from .session import Session
from .verdict import Skip

TOOLS = ("cupti.spans", "cupti.callbacks", "empty.patch")


def build(session: Session, source: str, suffix: str, *flags: object) -> str:
    output = (session.workspace.folder / "programs/floors" / source).with_suffix(suffix)
    if not output.exists():
        session.start(["nvcc", output.with_name(source), *flags, "-o", output]).expect_status(0)
    return str(output)


def library(session: Session, source: str, folder: Path, name: str) -> str:
    linking = (f"-L{folder}", f"-l{name}", "-Xlinker", f"-rpath={folder}", "-cudart", "none")
    return build(session, source, ".so", "-O2", "-shared", "-Xcompiler=-fPIC", f"-I{folder}/include", *linking)


def environment(session: Session, tool: str) -> dict[str, str]:
    """What puts a program under one of TOOLS."""
    nvcc = shutil.which("nvcc")
    if not nvcc:
        raise Skip("needs nvcc")
    toolkit = Path(nvcc).resolve().parent.parent
    if tool == "empty.patch":
        folder = toolkit / "compute-sanitizer"
        as_patch = ("--fatbin", "--compile-as-tools-patch", "-arch=native", f"-I{folder}/include")
        return {
            "CUDA_INJECTION64_PATH": library(session, "sanitizer.cpp", folder, "sanitizer-public"),
            "FLOOR_PATCH": build(session, "empty_patch.cu", ".fatbin", *as_patch),
        }
    callbacks = {"FLOOR_CALLBACKS": "1"} if tool == "cupti.callbacks" else {}
    return {"CUDA_INJECTION64_PATH": library(session, "cupti.cpp", toolkit / "lib64", "cupti"), **callbacks}
