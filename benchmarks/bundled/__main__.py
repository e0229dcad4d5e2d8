"""Evaluate the bundled models as `predict` runs them, and compare candidate training methods."""

from dataclasses import replace

import intone
from benchmarks.bundled.acted import evaluate_acted_corpus
from benchmarks.bundled.conversational import evaluate_conversations
from benchmarks.bundled.methods import compare_methods
from benchmarks.common.console import enable_console_output
from benchmarks.common.data import RESEARCH_CORPORA, DataDirectory, create_argument_parser
from benchmarks.common.results import load_results, save_results, update_results
from intone.models import BUNDLED_MODELS
from intone.models.card import write_model_card

TARGETS = (*BUNDLED_MODELS, "methods")
MODEL_CARD_KEYS = ("protocol", "clips", "speakers", "ua", "wa", "macro_f1", "intervals")


def evaluate_model(data: DataDirectory, model_name: str) -> None:
    """Evaluate a bundled model, and write its scores to results/ and to its model.json."""
    recognizer = intone.load(model_name)
    training_corpora = {source["name"] for source in recognizer.config.training_data}
    unseen_corpora = [
        name for name in (*RESEARCH_CORPORA, "emospeech") if name not in training_corpora
    ]
    results_by_corpus = {
        name: evaluate_acted_corpus(data, recognizer, name) for name in (*unseen_corpora, "crema-d")
    }
    results = {"corpora": results_by_corpus} | evaluate_conversations(data, recognizer)
    update_results("bundled", {model_name: results})

    # Read back, so that model.json has the same rounded values as results/.
    saved_results = load_results("bundled")[model_name]["corpora"].values()
    scores = [{key: result[key] for key in MODEL_CARD_KEYS} for result in saved_results]
    replace(recognizer.config, scores=scores).write(recognizer.directory)
    write_model_card(recognizer.directory)


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("targets", nargs="*", choices=TARGETS, help="Default: all of them.")
    arguments = parser.parse_args()
    enable_console_output()
    for target in arguments.targets or TARGETS:
        if target == "methods":
            save_results("methods", compare_methods(arguments.data))
        else:
            evaluate_model(arguments.data, target)


if __name__ == "__main__":
    main()
