"""General-purpose utilities that do not depend on audio or speech."""
