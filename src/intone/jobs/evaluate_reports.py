"""The report files of `intone evaluate`."""

import logging
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from intone.errors import UsageError
from intone.evaluation.predictions import Predictions
from intone.evaluation.results import Comparison
from intone.models.config import CONFIG_FILE
from intone.models.store import EXPORTED_FILES, PREDICTIONS_FILE, REPORT_FILE, TABLES_FILE
from intone.recognizer import Recognizer
from intone.reports.latex import format_latex_tables
from intone.reports.tables import build_comparison_tables, list_verdict_caveats
from intone.reports.text import list_interval_caveats
from intone.utils.overwrite import OutputGuard
from intone.utils.validation import require_extra

logger = logging.getLogger(__name__)


class ReportWriter:
    """Writes each model's report. The constructor checks the output paths before any scoring."""

    def __init__(
        self,
        directory: Path,
        guard: OutputGuard,
        models: Mapping[str, Recognizer],
        is_comparison: bool,
        embed_audio: bool,
    ) -> None:
        with require_extra("train"):
            from intone.reports import evaluation as report

        self._report = report
        self._directory = directory
        self._guard = guard
        self._models = models
        self._is_comparison = is_comparison
        self._embed_audio = embed_audio
        self._model_directories = {
            name: directory / f"{number}-{Path(name).name}" if is_comparison else directory
            for number, name in enumerate(models, start=1)
        }
        file_names = (PREDICTIONS_FILE, REPORT_FILE, *EXPORTED_FILES, *report.THRESHOLD_FILES)
        for model_directory in self._model_directories.values():
            check_not_model_directory(directory)
            check_not_model_directory(model_directory)
            guard.reserve_paths(*(model_directory / file_name for file_name in file_names))
            model_directory.mkdir(parents=True, exist_ok=True)

    def write_reports(self, comparison: Comparison, predictions: Mapping[str, Predictions]) -> None:
        """Write each model's report and, for a comparison, the tables of differences."""
        for name, directory in self._model_directories.items():
            link_audio = partial(self._report.link_clip_audio, directory)
            files = self._report.render_evaluation_report(
                comparison.models[name],
                predictions[name],
                name,
                self._models[name].config.description,
                self._report.embed_clip_audio if self._embed_audio else link_audio,
            )
            self._guard.write_files(directory, files)
            logger.info("Wrote %s", directory / REPORT_FILE)
        if self._is_comparison:
            protocols = [
                f"{name}: {evaluation.protocol}." for name, evaluation in comparison.models.items()
            ]
            interval_caveats = list_interval_caveats(comparison.models[comparison.baseline])
            note = " ".join([*protocols, *interval_caveats, *list_verdict_caveats(comparison)])
            latex = format_latex_tables(build_comparison_tables(comparison), note)
            self._guard.write_text(self._directory / TABLES_FILE, latex)


def check_not_model_directory(report_directory: Path) -> None:
    """Raise UsageError if a report in `report_directory` would replace a model's own report."""
    if (report_directory / CONFIG_FILE).exists():
        raise UsageError(
            f"{report_directory} contains a model and its report; choose another output directory"
        )
