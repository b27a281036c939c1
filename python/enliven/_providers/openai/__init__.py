"""OpenAI and the servers that imitate it, through `openai`, imported at the first request."""

from enliven._providers.openai.model import OpenAiModel

__all__ = ["OpenAiModel"]
