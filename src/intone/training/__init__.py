"""Model training: recipes, data loading, optimization and resumable runs."""
