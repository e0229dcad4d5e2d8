"""Speech recognition and word alignment."""
