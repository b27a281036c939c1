"""Gemini, through `google-genai`. The SDK is imported at the first request."""

from enliven._providers.gemini.connection import has_key
from enliven._providers.gemini.embedder import GeminiEmbedder
from enliven._providers.gemini.model import GeminiModel

__all__ = ["GeminiEmbedder", "GeminiModel", "has_key"]
