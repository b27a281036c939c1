"""From a provider's name to a model behind its API."""

from collections.abc import Mapping, Sequence
from typing import Any

from enliven._providers.anthropic import AnthropicModel
from enliven._providers.gemini import GeminiModel
from enliven._providers.openai import OpenAiModel
from enliven._providers.remote.connection import MOST_IN_FLIGHT
from enliven._providers.remote.model import RemoteModel
from enliven._providers.tools import Meter
from enliven._util.text import quote, suggest

_MODELS: dict[str, type[RemoteModel]] = {
    "gemini": GeminiModel,
    "openai": OpenAiModel,
    "anthropic": AnthropicModel,
}
NAMES = tuple(_MODELS)
_TIMEOUT_SECONDS = 20


def parts(spec: object, what: str, providers: Sequence[str]) -> tuple[str, str | None]:
    """The provider and the model in "provider" or "provider:model". `what` is its use."""
    if not isinstance(spec, str):
        kind = type(spec).__name__
        raise TypeError(f'{what} must be a model\'s name, such as "gemini", not {kind}')
    provider, _, model = spec.partition(":")
    if provider not in providers:
        fix = f'{suggest(provider, providers)} Write "provider" or "provider:model".'
        raise ValueError(f"unknown provider {quote(provider)} for the {what}. {fix}")
    return provider, model or None


def model(
    provider: str,
    model: str | None,
    *,
    api_key: str | None,
    base_url: str | None,
    timeout: float | None,
    concurrency: int = MOST_IN_FLIGHT,
    meter: Meter | None = None,
) -> RemoteModel:
    """A `ToolModel` that is a `JsonModel` too. It sends nothing yet, and imports no SDK.

    Raises `ProviderError` if the key or the SDK is missing, and `ValueError` for a bad argument.
    """
    if provider not in NAMES:
        raise ValueError(f"unknown provider {quote(provider)}. {suggest(provider, NAMES)}")
    return _MODELS[provider](
        model,
        api_key=api_key,
        base_url=base_url,
        timeout=timeout,
        concurrency=concurrency,
        meter=meter,
    )


def default_timeout(spec: str, base_url: str | None) -> float:
    """Seconds for a request that a player waits for. `spec` is "provider" or "provider:model"."""
    found = _MODELS.get(spec.partition(":")[0])
    return found.default_timeout(base_url, _TIMEOUT_SECONDS) if found else _TIMEOUT_SECONDS


def memoir_timeout(settings: Mapping[str, Any]) -> float:
    """The timeout in a memoir's settings, or else the longest default among its models."""
    specs = [settings.get("judge") or "gemini", settings.get("extractor")]
    defaults = (default_timeout(str(it), settings.get("base_url")) for it in specs)
    return settings.get("timeout") or max(defaults)


def has_key(provider: str) -> bool:
    """Whether the environment holds a key for it."""
    return bool(_MODELS[provider].vendor.key_in_environment())


def judge_parts(spec: object) -> tuple[str, str | None]:
    return parts(spec, "judge", [*NAMES, "local"])


def is_hosted_judge(judge: object) -> bool:
    """With no name, a memoir judges with Gemini if there is a key for it."""
    if judge is None:
        return has_key("gemini")
    return isinstance(judge, str) and judge.partition(":")[0] in NAMES
