"""The commands that bring models in and take them out: convert and export."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import intone
from intone.cli import options
from intone.cli.printing import print_json
from intone.utils.progress import escape_control_characters

logger = logging.getLogger(__name__)


def convert(
    checkpoint: Annotated[
        str,
        Argument(
            metavar="CHECKPOINT",
            description="Checkpoint directory, or OWNER/NAME[@REVISION] on the Hugging Face hub.",
        ),
    ],
    output_directory: Annotated[
        Path, Option("--out", "-o", metavar="DIR", description="Directory for the model.")
    ],
    label_map: Annotated[
        list[str] | None,
        Option(metavar="OLD=NEW,...", description="Rename the checkpoint's classes or ratings."),
    ] = None,
    audio: Annotated[
        list[Path] | None,
        Option(
            metavar="FILE|DIR",
            description="Speech to calibrate and check on; repeatable. [default: synthetic speech]",
        ),
    ] = None,
    no_quantize: Annotated[
        bool, Option("--no-quantize", description="Keep float32 weights even if int8 would agree.")
    ] = False,
    overwrite: Annotated[
        bool, Option("--overwrite", description="Replace an existing model in DIR.")
    ] = False,
    output_format: options.Format = options.TableOrJson.table,
) -> None:
    """Convert a transformers audio classifier to a model.

    Supports the wav2vec2, HuBERT, WavLM and Whisper families, and never runs a checkpoint's code.
    The result is checked against transformers, and quantized to int8 only if that agrees.

    Examples:
        intone convert superb/wav2vec2-base-superb-er --out superb
        intone convert ./checkpoint -o my-model --label-map LABEL_0=neutral,LABEL_1=anger
    """
    conversion = intone.convert(
        checkpoint,
        output_directory,
        label_map=options.parse_key_value_pairs(
            options.split_comma_separated(label_map), "--label-map"
        ),
        audio=audio or (),
        quantize=not no_quantize,
        overwrite=overwrite,
    )
    logger.info("Saved the model in %s; use it with --model %s", output_directory, output_directory)
    if output_format == options.TableOrJson.json:
        print_json(conversion.to_dict())
    else:
        print(*map(escape_control_characters, conversion.format_lines()), sep="\n")


def export(
    model: Annotated[
        str,
        Argument(
            metavar="MODEL",
            description="Bundled model, model directory, or hf://OWNER/NAME[@REVISION].",
        ),
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE.onnx", description="The file to write.")
    ],
    speaker: options.Speaker = None,
    priors: options.Priors = None,
    detect_speech: Annotated[
        bool,
        Option(
            description="Include voice activity detection, or score the waveform as one utterance. "
            "[default: detect]"
        ),
    ] = True,
    overwrite: options.Overwrite = False,
) -> None:
    """Export a model as one standalone ONNX file.

    The input "waveform" is mono audio, (1, samples) at 16 kHz. The outputs are "scores",
    "embedding" and any "ratings". The metadata key "labels" lists the classes.

    Examples:
        intone export fast -o fast.onnx
        intone export my-model -o my-model.onnx --priors neutral=0.8
    """
    intone.export(
        model,
        output,
        speaker=speaker,
        priors=options.join_comma_separated(priors),
        detect_speech=detect_speech,
        overwrite=overwrite,
    )
    logger.info("Saved %s", output)
