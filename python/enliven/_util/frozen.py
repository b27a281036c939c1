"""What differs in a program that PyInstaller has built."""

import sys

HAS_SOURCE = not getattr(sys, "frozen", False)
"""Without it, pydantic would search half a second for the docstrings of fields, and find none."""
