"""Gemini, through `google-genai`. The SDK is imported at the first request."""

from enliven._providers.gemini.embedder import GeminiEmbedder
from enliven._providers.gemini.model import GeminiModel
from enliven._providers.gemini.service import has_key

__all__ = ["GeminiEmbedder", "GeminiModel", "has_key"]
