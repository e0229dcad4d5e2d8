"""Render results as terminal text, tables, figures and HTML pages."""
