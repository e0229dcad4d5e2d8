"""Evaluate `intone train` with its default settings on each published set of folds."""

import tempfile

import intone
from benchmarks.common.console import enable_console_output
from benchmarks.common.data import CORPUS_BY_FOLD_FILE, DataDirectory, create_argument_parser
from benchmarks.common.results import update_results
from intone.evaluation import Evaluation

# "intensity" also regresses CREMA-D's rated intensity, in two folds.
EXPERIMENTS = (*CORPUS_BY_FOLD_FILE, "intensity")


def run_experiment(data: DataDirectory, name: str) -> Evaluation:
    """Cross-validate the default recipe in the experiment `name`, and discard the model."""
    corpora_directory = data.path / "corpora"
    with tempfile.TemporaryDirectory() as output_directory:
        if name == "intensity":
            corpus_path = corpora_directory / "crema-d"
            return intone.train(corpus_path, output_directory, folds=2, ratings=["intensity"])
        corpus_path = corpora_directory / CORPUS_BY_FOLD_FILE[name]
        return intone.train(corpus_path, output_directory, folds=data.get_folds_path(name))


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("experiments", nargs="*", choices=EXPERIMENTS, help="Default: all of them.")
    arguments = parser.parse_args()
    enable_console_output()
    for name in arguments.experiments or EXPERIMENTS:
        evaluation = run_experiment(arguments.data, name)
        results = evaluation.to_summary_dict() | {"calibration_error": evaluation.calibration_error}
        update_results("own-corpus", {name: results})


if __name__ == "__main__":
    main()
