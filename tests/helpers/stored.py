"""Files that released versions wrote. Every later version must open them; never regenerate them."""

from pathlib import Path

STORED_DIRECTORY = Path(__file__).parents[1] / "stored"
