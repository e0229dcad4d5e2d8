"""Compare ranges of Whisper small's blocks as the input of the default recipe.

The metric is the speaker-independent UA of the recipe's ridge probe within each corpus.
`benchmarks.own_corpus` evaluates the recipe on none of these corpora.
"""

from collections.abc import Sequence

import numpy as np

from benchmarks.common.console import enable_console_output
from benchmarks.common.data import DataDirectory, create_argument_parser
from benchmarks.common.metrics import compute_ua
from benchmarks.common.results import save_results
from intone.corpora import Clip
from intone.corpora.audio_stats import read_audio_stats
from intone.corpora.splits import split_stratified_groups
from intone.training.data.features import ClipInputs, sample_clips
from intone.training.data.frozen_encoder import FrozenEncoder, compute_step_statistics
from intone.training.network_builder import build_encoder
from intone.training.recipe_loading import load_recipe
from intone.training.ridge import fit_ridge

CORPORA = ("mesd", "jl-corpus", "nemo", "banglaser")
MAX_CLIPS_PER_CORPUS = 900
FOLD_COUNT = 4
RIDGE_STRENGTH = 0.5
BLOCKS = range(3, 13)
BLOCK_RANGES = [(3, 6), (5, 8), (7, 10), (9, 12), (5, 10), (5, 12)]  # inclusive


def compute_cross_validated_ua(features: np.ndarray, clips: Sequence[Clip]) -> float:
    """Return the pooled UA of a ridge classifier in speaker-independent cross-validation."""
    labels, targets = np.unique([str(clip.label) for clip in clips], return_inverse=True)
    one_hot_targets = np.eye(len(labels))[targets]
    predictions = np.empty_like(targets)
    for fold in split_stratified_groups(clips, FOLD_COUNT, {}):
        test_clips = set(fold)
        is_test = np.array([clip in test_clips for clip in clips])
        train_indices = np.flatnonzero(~is_test).tolist()
        [(weight, bias)] = fit_ridge(
            features.__getitem__,
            train_indices,
            one_hot_targets[train_indices],
            np.ones(len(train_indices)),
            [RIDGE_STRENGTH],
        )
        predictions[is_test] = (features[is_test] @ weight + bias).argmax(axis=1)
    return compute_ua(targets, predictions)


def main() -> None:
    data: DataDirectory = create_argument_parser(__doc__).parse_args().data
    enable_console_output()
    recipe = load_recipe("default", {"encoder.blocks": list(BLOCKS)})
    encoder = build_encoder(recipe.encoder)
    frozen_encoder = FrozenEncoder(encoder, recipe.window_seconds)
    inputs = ClipInputs(encoder.features, recipe, trim=True)
    results = {}
    for corpus_name in CORPORA:
        clips = sample_clips(data.load_corpora(corpus_name).clips, MAX_CLIPS_PER_CORPUS)
        clips = read_audio_stats(clips, keep_audio=True).usable
        encoder_outputs = frozen_encoder(map(inputs.load_audio, clips))
        statistics = np.stack([compute_step_statistics(hidden) for hidden in encoder_outputs])
        # The axes are clip, mean or standard deviation, block, and unit.
        statistics = statistics.reshape(len(clips), 2, len(BLOCKS), -1)
        for first, last in BLOCK_RANGES:
            features = statistics[:, :, BLOCKS.index(first) : BLOCKS.index(last) + 1]
            ua = compute_cross_validated_ua(features.reshape(len(clips), -1), clips)
            results.setdefault(f"{first} to {last}", {})[corpus_name] = ua
    save_results("blocks", results)


if __name__ == "__main__":
    main()
