"""Score the bundled models on the validation sets, through `predict` with default settings."""

import intone
from benchmarks.common.console import enable_console_output
from benchmarks.common.data import create_argument_parser
from benchmarks.common.results import update_results
from benchmarks.validation.acted import evaluate_unseen_corpora
from benchmarks.validation.false_alarms import evaluate_false_alarms
from benchmarks.validation.sustained_anger import evaluate_sustained_anger
from intone.models import BUNDLED_MODELS


def main() -> None:
    parser = create_argument_parser(__doc__)
    parser.add_argument("models", nargs="*", choices=BUNDLED_MODELS, help="Default: all of them.")
    arguments = parser.parse_args()
    enable_console_output()
    for model_name in arguments.models or BUNDLED_MODELS:
        recognizer = intone.load(model_name)
        results = {
            "false_alarms": evaluate_false_alarms(arguments.data, recognizer),
            "sustained_anger": evaluate_sustained_anger(arguments.data, recognizer),
            "corpora": evaluate_unseen_corpora(arguments.data, model_name),
        }
        update_results("validation", {model_name: results})


if __name__ == "__main__":
    main()
