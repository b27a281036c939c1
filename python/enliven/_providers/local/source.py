"""Where a model's files come from: a folder, or the Hugging Face hub and its cache."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from enliven._providers.base import Failure, ProviderError

ONNX_FILES = ("onnx/model.onnx", "model.onnx")

_MODEL_FILES = ("config.json", "tokenizer.json", "model.safetensors", *ONNX_FILES)


@dataclass(frozen=True, slots=True)
class Folder:
    path: Path
    stamp: str
    """Differs once the files have been replaced, as they are by further training."""

    def __str__(self) -> str:
        return f"{self.path}@{self.stamp}"

    def file(self, *names: str) -> Path:
        """The first of these files that the model has."""
        for name in names:
            if (self.path / name).is_file():
                return self.path / name
        raise ProviderError(f'"{self.path}" has no {" or ".join(names)}', Failure.SETUP)


@dataclass(frozen=True, slots=True)
class Repository:
    id: str
    revision: str

    def __str__(self) -> str:
        return f"{self.id}@{self.revision}"

    def file(self, *names: str) -> Path:
        """The first of these files that the model has, downloaded unless it is cached."""
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        # The cache comes first: a game must start offline, and its model must not change unasked.
        for name in names:
            cached = try_to_load_from_cache(self.id, name, revision=self.revision)
            if isinstance(cached, str):
                return Path(cached)
        errors = []
        for name in names:
            try:
                return Path(hf_hub_download(self.id, name, revision=self.revision))
            except Exception as error:  # The hub's client lets its HTTP library's errors through.
                errors.append(error)
        raise ProviderError(
            f'could not download {" or ".join(names)} of "{self.id}" from the Hugging Face hub. '
            f"Check the name and the connection, or name a folder that holds the model. "
            f"The hub's client said: {errors[0]}",
            Failure.SETUP,
        ) from errors[0]


Source = Folder | Repository


def locate(model: str) -> Source:
    """Reads `model` as a folder, or else as a hub id with an optional `@revision`."""
    try:
        path = Path(model).expanduser()
        if model and path.is_dir():
            return Folder(path.resolve(), _stamp(path))
    except (OSError, RuntimeError) as error:
        raise ProviderError(f'could not read "{model}": {error}', Failure.SETUP) from error
    name, _, revision = model.partition("@")
    if not name[:1].isalnum() or path.anchor or name.count("/") > 1 or "\\" in name:
        message = f'"{model}" is neither a folder nor a hub id such as "owner/model"'
        raise ProviderError(message, Failure.SETUP)
    return Repository(name, revision or "main")


def _stamp(folder: Path) -> str:
    stats = [(folder / it).stat() for it in _MODEL_FILES if (folder / it).is_file()]
    sizes_and_times = [(it.st_size, it.st_mtime_ns) for it in stats]
    return hashlib.sha256(repr(sizes_and_times).encode()).hexdigest()[:12]
