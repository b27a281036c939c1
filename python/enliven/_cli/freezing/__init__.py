"""`enliven freeze`: finds what a game uses, and builds a server of that with PyInstaller."""

FEATURES = {
    "gemini": ["google-genai"],
    "openai": ["openai"],
    "anthropic": ["anthropic"],
    "local": ["huggingface-hub", "onnx", "onnxruntime", "safetensors", "tokenizers"],
    "postgres": ["psycopg[binary]", "psycopg-pool"],
    "mcp": ["mcp"],
}
"""What a frozen server has only if it is used, each with its packages."""
