"""Time `intone train` on EmoDB with a cold cache, and one fp32 pass of its encoder over EmoDB."""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import torch

from benchmarks.common.data import DataDirectory, create_argument_parser
from benchmarks.common.timing import INTONE_COMMAND, measure_process, save_timing_results
from intone.audio import read_audio
from intone.corpora import Clip
from intone.features import FEATURE_SETS
from intone.training.device import describe_device
from intone.training.network_builder import build_encoder
from intone.training.recipe_loading import load_recipe


def time_encoder_pass(clips: Sequence[Clip]) -> float:
    """Return the seconds that the default encoder takes on `clips`, one at a time."""
    encoder = build_encoder(load_recipe().encoder).eval()
    feature_extractor = FEATURE_SETS[encoder.features]
    clip_features = [torch.from_numpy(feature_extractor(read_audio(clip.path))) for clip in clips]
    start_time = time.perf_counter()
    with torch.inference_mode():
        for features in clip_features:
            encoder(features[None], None)
    return time.perf_counter() - start_time


def main() -> None:
    data: DataDirectory = create_argument_parser(__doc__).parse_args().data
    encoder_seconds = time_encoder_pass(data.load_corpora("emodb").clips)
    with tempfile.TemporaryDirectory() as directory:
        arguments = ("train", data.path / "corpora/emodb", "--out", Path(directory, "model"))
        usage = measure_process(*INTONE_COMMAND, *arguments, INTONE_CACHE=directory)
    results = {"encoder_pass_seconds": encoder_seconds, "precision": describe_device(), **usage}
    save_timing_results("training-time", results)


if __name__ == "__main__":
    main()
