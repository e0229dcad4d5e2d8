"""Training and export of the VAD network."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from torch.nn import functional

from intone.audio import Samples
from intone.features.vad import VAD_BAND_COUNT
from intone.nn.export import export_onnx
from intone.training.device import get_mixed_precision
from intone.utils.progress import show_progress
from tools.build_models.vad.mixtures import (
    IGNORED,
    augment_utterance,
    generate_mixture,
    generate_non_speech,
)
from tools.build_models.vad.network import (
    CONTEXT_FRAMES,
    DELAY_FRAMES,
    FEATURE_CONTEXT_FRAMES,
    STATE_FRAMES,
    StatefulVadNetwork,
    VadNetwork,
)

_TARGET_FRAMES = 200
_EXAMPLE_FRAMES = CONTEXT_FRAMES + _TARGET_FRAMES
_BATCH_SIZE = 32


def train_vad(
    speech: Iterable[Samples],
    noise: Sequence[Samples],
    music: Sequence[Samples],
    path: Path,
    step_count: int,
    non_speech_count: int,
) -> None:
    """Train a VAD network on random mixtures, and export it.

    Args:
        speech: Clean speech clips.
        noise: Noise recordings.
        music: Music recordings.
        path: The ONNX file to write.
        step_count: Number of optimizer steps.
        non_speech_count: Number of augmented non-speech clips to precompute.
    """
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    utterances = [augment_utterance(samples, rng) for samples in speech]
    non_speech_clips = generate_non_speech(noise, music, non_speech_count, rng)
    non_speech = list(show_progress(non_speech_clips, "Generating non-speech", non_speech_count))
    network = VadNetwork().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, 4e-3, total_steps=step_count, pct_start=0.1
    )
    for _ in show_progress(range(step_count), "Training the VAD model"):
        batch = [
            generate_mixture(utterances, non_speech, _EXAMPLE_FRAMES, rng)
            for _ in range(_BATCH_SIZE)
        ]
        mel_power = torch.from_numpy(np.stack([example.power for example in batch]))
        frame_targets = torch.from_numpy(np.stack([example.targets for example in batch]))
        targets = torch.stack(
            [frame_targets[:, CONTEXT_FRAMES - delay : -delay] for delay in DELAY_FRAMES], dim=1
        )
        with torch.autocast("cpu", torch.bfloat16, enabled=get_mixed_precision() == "bf16"):
            logits = network(mel_power)
        loss = functional.binary_cross_entropy_with_logits(
            logits.float(), targets.clamp(min=0), weight=(targets != IGNORED).float()
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        scheduler.step()
    export_vad(network, path)


def export_vad(network: VadNetwork, path: Path) -> None:
    """Export `network` with the timing metadata that `VadModel` reads."""
    example_features = torch.ones(1, _EXAMPLE_FRAMES, VAD_BAND_COUNT)
    example_state = torch.zeros(STATE_FRAMES, network.projection.out_features)
    inputs = {"features": example_features, "state": example_state}
    export_onnx(StatefulVadNetwork(network), inputs, ["logits", "next_state"], path)
    model = onnx.load(path)
    metadata = {"context_frames": str(FEATURE_CONTEXT_FRAMES), "delay_frames": str(DELAY_FRAMES[0])}
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
