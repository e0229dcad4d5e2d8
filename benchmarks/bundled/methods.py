"""Methods that train on unlabeled speech without learning its recording conditions as "neutral".

Every method classifies the time-averaged outputs of the bundled encoder's blocks. It is evaluated
leave-one-corpus-out on the commercial-use corpora, and never trained on the conversation set that
it is scored on.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional

from benchmarks.common.data import (
    COMMERCIAL_CORPORA,
    SIX_EMOTIONS,
    VALIDATION_CONVERSATIONS,
    DataDirectory,
)
from benchmarks.common.metrics import compute_ua
from intone.training.data.frozen_encoder import EncoderCache
from intone.training.data.sampling import compute_clip_weights
from intone.training.discriminant import fit_discriminant
from intone.training.linear_probe import DISCRIMINANT_SHRINKAGE
from intone.training.network_builder import build_encoder
from intone.training.ridge import fit_ridge
from intone.utils.arrays import softmax
from tools.build_models.cross_corpus import BundledFitter, ValidationConversations
from tools.build_models.train_bundled import create_fitter

NEUTRAL_INDEX = SIX_EMOTIONS.index("neutral")
COPY_COUNT = 2
RIDGE_STRENGTH = 8
TEACHER_LOGIT_SCALE = 8
STEP_COUNT = 600
BATCH_SIZE = 128
HIDDEN_WIDTH = 256

type Mask = NDArray[np.bool_]
type Method = Callable[[Mask], np.ndarray]


class FeatureDataset:
    """One feature row for each clean clip, followed by one for each clip's augmented copy.

    Each `predict_with_*` method trains on the rows in `train_mask`, and returns the logits of all
    rows.
    """

    def __init__(self, fitter: BundledFitter) -> None:
        clips = [*fitter.clips, *fitter.conversations.clips]
        encoder = build_encoder(fitter.recipe.encoder)
        cache = EncoderCache(encoder, fitter.recipe, fitter.learner.inputs, store_steps=True)
        features = np.stack(
            [
                cache.get_statistics(clip, copy_index)[: encoder.width]  # the mean, not the std
                for copy_index in range(COPY_COUNT)
                for clip in clips
            ]
        )
        row_clips = clips * COPY_COUNT
        self.features = (features - features.mean(axis=0)) / features.std(axis=0)
        self.corpora = np.array([clip.corpus for clip in row_clips])
        self.speakers = np.array([str(clip.speaker) for clip in row_clips])
        self.class_indices = np.array([SIX_EMOTIONS.index(clip.label) for clip in row_clips])
        self.targets = np.eye(len(SIX_EMOTIONS))[self.class_indices]
        self.is_clean = np.arange(len(features)) < len(clips)
        self.is_conversation = np.isin(self.corpora, VALIDATION_CONVERSATIONS)
        is_read_speech = np.array([clip.is_pseudo_labeled for clip in row_clips])
        self.is_unlabeled = is_read_speech | self.is_conversation

        # Conversation segments get the largest weight of any clip of read speech.
        weights = compute_clip_weights(fitter.clips, fitter.recipe)
        conversation_weight = weights[is_read_speech[: len(weights)]].max()
        conversation_weights = np.full(len(fitter.conversations.clips), conversation_weight)
        self.weights = np.tile(np.concatenate([weights, conversation_weights]), COPY_COUNT)

    def predict_with_ridge(self, train_mask: Mask) -> np.ndarray:
        return self._fit_and_apply_ridge(train_mask, self.features, self.targets)

    def predict_with_soft_labels(self, train_mask: Mask) -> np.ndarray:
        """Average each unlabeled row's neutral target with an acted-only model's prediction."""
        teacher_logits = self.predict_with_ridge(train_mask & ~self.is_unlabeled)
        soft_targets = (softmax(TEACHER_LOGIT_SCALE * teacher_logits) + self.targets) / 2
        targets = np.where(self.is_unlabeled[:, None], soft_targets, self.targets)
        return self._fit_and_apply_ridge(train_mask, self.features, targets)

    def predict_with_emotion_offsets(self, train_mask: Mask) -> np.ndarray:
        """Give half of the unlabeled rows a random acted row's label and its emotion offset.

        The offset is the acted row minus the mean of its speaker's neutral rows.
        """
        rng = np.random.default_rng(0)
        features = self.features.copy()
        targets = self.targets.copy()
        is_acted = train_mask & ~self.is_unlabeled
        is_acted_neutral = is_acted & (self.class_indices == NEUTRAL_INDEX)
        neutral_means = {
            speaker: features[is_acted_neutral & (self.speakers == speaker)].mean(axis=0)
            for speaker in set(self.speakers[is_acted_neutral])
        }
        source_indices = np.flatnonzero(is_acted & np.isin(self.speakers, list(neutral_means)))
        for index in np.flatnonzero(train_mask & self.is_unlabeled)[::2]:
            source = rng.choice(source_indices)
            features[index] += self.features[source] - neutral_means[self.speakers[source]]
            targets[index] = self.targets[source]
        return self._fit_and_apply_ridge(train_mask, features, targets)

    def predict_with_discriminant(self, train_mask: Mask) -> np.ndarray:
        weighted_targets = self.targets * self.weights[:, None]
        weight, bias = fit_discriminant(
            self.features[train_mask].__getitem__,
            weighted_targets[train_mask],
            self.corpora[train_mask].tolist(),
            self.is_unlabeled[train_mask],
            NEUTRAL_INDEX,
            DISCRIMINANT_SHRINKAGE,
        )
        return self.features @ weight.astype(np.float32) + bias

    def predict_with_mlp(self, train_mask: Mask, adversarial_weight: float = 0) -> np.ndarray:
        """Train a network with one hidden layer.

        With `adversarial_weight`, a domain classifier predicts whether a neutral row is acted or
        unlabeled, and its gradient is reversed and scaled by that weight at the hidden layer.
        """
        torch.manual_seed(0)
        input_width = self.features.shape[1]
        trunk = nn.Sequential(nn.Linear(input_width, HIDDEN_WIDTH), nn.GELU(), nn.Dropout(0.3))
        class_head = nn.Linear(HIDDEN_WIDTH, len(SIX_EMOTIONS))
        domain_head = nn.Linear(HIDDEN_WIDTH, 2)
        modules = nn.ModuleList([trunk, class_head, domain_head])
        optimizer = torch.optim.AdamW(modules.parameters(), lr=1e-3, weight_decay=0.1)
        scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEP_COUNT)
        features = torch.from_numpy(self.features) / 2
        class_indices = torch.from_numpy(self.class_indices)
        domain_indices = torch.from_numpy(self.is_unlabeled).long()
        weights = torch.from_numpy(self.weights * train_mask)
        batches = torch.multinomial(weights, STEP_COUNT * BATCH_SIZE, replacement=True)
        for batch in batches.view(STEP_COUNT, BATCH_SIZE):
            hidden = trunk(features[batch] + torch.randn(BATCH_SIZE, input_width) / 2)
            loss = functional.cross_entropy(class_head(hidden), class_indices[batch])
            if adversarial_weight:
                domain_logits = domain_head(_reverse_gradient(hidden, adversarial_weight))
                domain_losses = functional.cross_entropy(
                    domain_logits, domain_indices[batch], reduction="none"
                )
                loss += domain_losses[class_indices[batch] == NEUTRAL_INDEX].mean().nan_to_num()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            scheduler.step()
        trunk.eval()
        return class_head(trunk(features)).numpy(force=True)

    def predict_with_other_conversations(self, train_mask: Mask) -> np.ndarray:
        """Fit one discriminant without each conversation set, and use it to score that set.

        All other rows get the mean logits of the discriminants.
        """
        logits_by_set = {
            name: self.predict_with_discriminant(train_mask & (self.corpora != name))
            for name in VALIDATION_CONVERSATIONS
        }
        logits = np.mean(list(logits_by_set.values()), axis=0)
        for name, set_logits in logits_by_set.items():
            is_in_set = self.corpora == name
            logits[is_in_set] = set_logits[is_in_set]
        return logits

    def _fit_and_apply_ridge(
        self, train_mask: Mask, training_features: np.ndarray, targets: np.ndarray
    ) -> np.ndarray:
        [(weight, bias)] = fit_ridge(
            training_features.__getitem__,
            np.flatnonzero(train_mask).tolist(),
            targets[train_mask],
            self.weights[train_mask],
            [RIDGE_STRENGTH],
        )
        return self.features @ weight.astype(np.float32) + bias


def _reverse_gradient(values: torch.Tensor, scale: float) -> torch.Tensor:
    """Return `values` unchanged, with the gradient multiplied by `-scale`."""
    return (1 + scale) * values.detach() - scale * values


def list_methods(dataset: FeatureDataset) -> dict[str, tuple[Method, Mask]]:
    """Return each method and the rows that it may train on, by key in results/methods.json."""
    acted = ~dataset.is_unlabeled
    acted_and_read = ~dataset.is_conversation
    all_rows = np.ones_like(acted)
    ridge = dataset.predict_with_ridge
    emotion_offsets = dataset.predict_with_emotion_offsets
    adversarial_mlp = partial(dataset.predict_with_mlp, adversarial_weight=0.3)
    discriminant = dataset.predict_with_discriminant
    other_conversations = dataset.predict_with_other_conversations
    return {
        "ridge, actors alone": (ridge, acted),
        "ridge, with ordinary speech as recorded": (ridge, acted_and_read & dataset.is_clean),
        "ridge, both through the same channels": (ridge, acted_and_read),
        "the same, with a teacher's soft labels": (
            dataset.predict_with_soft_labels,
            acted_and_read,
        ),
        "the same, with actors' offsets added to ordinary clips": (emotion_offsets, acted_and_read),
        "a network with one hidden layer": (dataset.predict_with_mlp, acted_and_read),
        "the same, with an adversary for the source": (adversarial_mlp, acted_and_read),
        "discriminant, actors alone": (discriminant, acted),
        "discriminant, with ordinary speech": (discriminant, acted_and_read),
        "the same, with the other conversation set": (other_conversations, all_rows),
    }


def evaluate_method(
    method: Method,
    train_mask: Mask,
    dataset: FeatureDataset,
    conversations: ValidationConversations,
) -> dict:
    """Return the UA on each held-out corpus, and the conversations' unbiased neutral fraction.

    The UA is computed after the neutral bias is added.
    """
    ua_by_corpus = {}
    neutral_fractions = []
    for corpus_name in COMMERCIAL_CORPORA:
        is_held_out = dataset.corpora == corpus_name
        logits = method(train_mask & ~is_held_out)
        conversation_logits = logits[dataset.is_conversation & dataset.is_clean]
        is_neutral = conversation_logits.argmax(axis=1) == NEUTRAL_INDEX
        neutral_fractions.append(conversations.weights @ is_neutral)
        bias = conversations.compute_neutral_bias(conversation_logits, SIX_EMOTIONS)
        test_mask = is_held_out & dataset.is_clean
        predictions = (logits[test_mask] + bias).argmax(axis=1)
        ua_by_corpus[corpus_name] = compute_ua(dataset.class_indices[test_mask], predictions)
    return {"ua": ua_by_corpus, "neutral_unaided": np.mean(neutral_fractions)}


def compare_methods(data: DataDirectory) -> dict:
    """Return the content of results/methods.json."""
    _, fitter = create_fitter(data, "commercial")
    dataset = FeatureDataset(fitter)
    return {
        name: evaluate_method(method, train_mask, dataset, fitter.conversations)
        for name, (method, train_mask) in list_methods(dataset).items()
    }
