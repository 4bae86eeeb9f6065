"""The pipelines that come with dawf."""

import shutil
import tomllib
from pathlib import Path

from dawf.core.errors import InputError, unknown_name

FILE_NAME = "pipeline.toml"
PROFILE = "site-profile"


def data_folder(name: str) -> Path:
    """A build copies these folders into the package. In a checkout they lie beside it."""
    package = Path(__file__).resolve().parents[1]
    return package / "data" / name if (package / "data").is_dir() else package.parent / name


def shipped() -> dict[str, Path]:
    files = sorted(data_folder("pipelines").glob(f"*/{FILE_NAME}"))
    return {file.parent.name: file for file in files}


def descriptions() -> dict[str, str]:
    files = shipped().items()
    return {name: tomllib.loads(file.read_text("utf-8"))["description"] for name, file in files}


def named(pipeline: str) -> Path | None:
    """The shipped file of this name, whatever the current folder holds."""
    name, _, variant = pipeline.partition("/")  # as in data-stability/cluster
    ours = shipped().get(name)
    if ours and variant:
        ours = ours.with_name(f"{Path(variant).name}.toml")
    return ours.resolve() if ours and ours.is_file() else None


def find(pipeline: str) -> Path:
    """The file for a path, a folder or a shipped name. The user's own comes first."""
    path = Path(pipeline).expanduser()
    for candidate in (path / FILE_NAME, path, named(pipeline)):
        if candidate and candidate.is_file():
            return candidate.resolve()
    if path.suffix or len(path.parts) > 1 or path.is_dir():
        raise InputError(f"There is no pipeline file at {path}.")
    raise InputError(unknown_name("pipeline", pipeline, shipped()))


def copy(name: str, destination: Path) -> Path:
    if name not in (known := [*shipped(), PROFILE]):
        raise InputError(unknown_name("pipeline", name, known))
    try:
        if name == PROFILE:
            with destination.open("xb") as file:
                file.write((data_folder("cluster") / f"{PROFILE}.toml").read_bytes())
            return destination
        ignored = shutil.ignore_patterns("__pycache__")
        shutil.copytree(
            shipped()[name].parent, destination, ignore=ignored, copy_function=shutil.copyfile
        )
        destination.chmod(destination.stat().st_mode | 0o200)  # an install may be read-only
    except OSError as error:
        raise InputError(f"Cannot make {destination}: {error.strerror}.") from None
    return destination / FILE_NAME
