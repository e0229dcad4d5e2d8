"""Voice activity detection: audio blocks to utterances."""
