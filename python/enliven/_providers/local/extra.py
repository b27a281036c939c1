"""Whether the `local` extra is there."""

from importlib.util import find_spec

from enliven._providers.base import Failure, ProviderError

INSTALL = "pip install 'enliven[local]'"

_PACKAGES = ("huggingface_hub", "onnx", "onnxruntime", "tokenizers")


def installed() -> bool:
    """Whether local models can be used. Nothing is imported to find out."""
    return all(find_spec(it) for it in _PACKAGES)


def require(purpose: str) -> None:
    if not installed():
        message = f"{purpose} needs packages that aren't installed: {INSTALL}"
        raise ProviderError(message, Failure.SETUP)
