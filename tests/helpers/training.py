"""Helpers for tests that train models."""

import csv
from contextlib import contextmanager
from unittest.mock import patch

# Overrides that make each published system small enough for the toy corpus.
SMALL_SYSTEM_SETTINGS = {
    "aromi": {"encoder.channels": 4, "training.rate": 1e-3, "training.batch_size": 16},
    "nediyanchath": {"encoder.layers": 1, "training.warmup_steps": 0},
    "gmm": {"baseline.components": 8},
    "ivector-cosine": {"baseline.components": 8, "baseline.rank": 6},
    "ivector-plda": {"baseline.components": 8, "baseline.rank": 6},
}


def format_set_options(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


def read_csv_rows(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def write_transformed_table(source_path, output_path, transform_row):
    """Copy a corpus table with absolute audio paths, applying `transform_row` to each row."""
    rows = [
        transform_row(row | {"path": source_path.parent / row["path"]})
        for row in read_csv_rows(source_path)
    ]
    with output_path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return output_path


def read_weights(model_directory):
    return (model_directory / "weights.safetensors").read_bytes()


def skip_onnx_export():
    """Replace the ONNX export, which takes seconds, in a test that never runs the saved model.

    Only cross-validation works without the export: a single split is scored through it.
    """
    return patch("intone.training.neural.export_network", _write_placeholder_graph)


def skip_report():
    """Replace the report, which takes a second to render, in a test that never reads it."""
    return patch("intone.jobs.train.render_evaluation_report", return_value={})


@contextmanager
def skip_export_and_report():
    with skip_onnx_export(), skip_report():
        yield


def _write_placeholder_graph(network, path, calibration_features):
    path.write_bytes(b"placeholder")
