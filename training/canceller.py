"""Training the network that mixes the estimates of a ringing loop into one filter."""

from dataclasses import dataclass

import numpy as np
import soxr
import torch

from howlkill.detection.blocks import plan_blocks
from howlkill.detection.find import judge_block
from howlkill.dsp import fine_spectrum as fine
from howlkill.models.network import Network
from howlkill.removal.loop_filter import estimate
from training.fit import Learner, descend
from training.scenes import Scene

LINES = 1500  # drawn from each scene
FINER = 4  # the error is measured on lines this much closer than the estimate's, since a mode is narrower still
LEAST_LOG_ODDS = -2.0
UNLISTED_SHARE = 0.1  # of the scenes come with no modes, as a label may
SCENES_PER_BATCH = 16
HARMLESS = 2e-3  # of the programme's energy
WORSE_WEIGHT = 1.0
QUIET_BANDS_WEIGHT = 0.4


@dataclass(frozen=True)
class Lines:
    """Some frequencies of one scene, with their cues and the `responses` of the estimate's parts there.

    `truth` has the mixture's power, the real and imaginary parts of the best response, the power that no response
    could remove, the programme's power, the line's weight, and a weight that lets quiet bands count.
    """

    names: tuple[str, ...]
    cues: np.ndarray
    responses: np.ndarray
    truth: np.ndarray


def lines_of(scene: Scene) -> Lines | None:
    """Of a stretch that the detector might take for ringing, rightly or not."""
    found = judge_block(plan_blocks(scene.source)[0].analyse()).ringing
    if not len(found) or found["log_odds"][0] < LEAST_LOG_ODDS:
        return None
    span = slice(round(found["start_s"][0] * scene.rate), round(found["end_s"][0] * scene.rate))
    rng = np.random.default_rng(scene.identity)
    modes_hz = np.trim_zeros(found["modes_hz"][0]) if rng.random() > UNLISTED_SHARE else []
    estimates = estimate(fine.at_loop_rate(scene.mixture[0, span], scene.rate), modes_hz)
    size = FINER * fine.TRANSFORM.size
    mixture, reference = (
        soxr.resample(x[0, span], scene.rate, fine.RATE)
        for x in (scene.mixture, scene.reference if scene.reference.size else scene.mixture)
    )
    stride = len(mixture) // size + 1 | 1
    fade = np.minimum(np.arange(len(mixture), 0, -1) / fine.RATE, 1) * np.minimum(np.arange(len(mixture)) / 800, 1)
    heard, wanted = (
        np.pad(np.fft.rfft(x * fade, stride * size), (stride // 2, 0))[: stride * size // 2].reshape(-1, stride)
        for x in (mixture, reference)
    )
    power, programme = (np.sum(np.abs(x) ** 2, axis=1) + 1e-20 for x in (heard, wanted))
    best = np.sum((heard - wanted) * heard.conj(), axis=1) / power
    stuck = np.sum(np.abs(heard - wanted - best[:, None] * heard) ** 2, axis=1)
    envelope = fine.smoothed(programme, FINER * 500)
    quiet = (envelope / envelope.max() + 1e-5) ** -0.75

    ringing = power * np.abs(best) ** 2
    stakes = (ringing, power, ringing * quiet, power * quiet, np.sqrt(power))
    chance = sum(x / (x.sum() + 1e-30) for x in stakes)
    drawn = rng.choice(len(chance), LINES, p=chance / chance.sum())
    weight = chance.sum() / chance[drawn] / LINES
    truth = [power[drawn], best.real[drawn], best.imag[drawn], stuck[drawn], programme[drawn]]
    truth += [weight / programme.sum(), weight * quiet[drawn] / (programme @ quiet)]
    bins = ((drawn + FINER // 2) // FINER).clip(max=fine.BINS - 1)
    features = np.stack([np.broadcast_to(x, fine.BINS)[bins] for x in estimates.cues.values()], axis=1)
    responses = estimates.responses(size)[:, drawn].T
    return Lines(
        tuple(estimates.cues),
        features.astype(np.float16),
        np.stack([responses.real, responses.imag]).astype(np.float16),
        np.array(truth, np.float32),
    )


def error_changes(weights: torch.Tensor, responses: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
    """For each scene, the log of the error after against before: plain, and with quiet bands counting."""
    power, best, stuck, programme, line_weights = truth[:, 0], truth[:, 1:3], truth[:, 3], truth[:, 4], truth[:, 5:]
    response = (weights[:, None] * responses).sum(-1)
    after, before = (
        ((power * error.square().sum(1) + stuck + HARMLESS * programme)[:, None] * line_weights).sum(-1)
        for error in (response - best, best)
    )
    return (after / before).log()


def fit_canceller(scenes: list[Lines], steps: int) -> Network:
    torch.manual_seed(0)
    names, features = scenes[0].names, np.stack([scene.cues for scene in scenes])
    responses, truth = (
        torch.from_numpy(np.stack([getattr(scene, part) for scene in scenes])) for part in ("responses", "truth")
    )
    learner = Learner(features[:, :50].reshape(-1, len(names)).astype(np.float32), [64, 32, responses.shape[-1]])
    learner.layers[-1].weight.data *= 0.1
    learner.layers[-1].bias.data *= 0
    known = torch.from_numpy(features)

    def batch_loss() -> torch.Tensor:
        batch = torch.randint(len(known), (SCENES_PER_BATCH,))
        cues = known[batch].float()
        cues = cues + 0.1 * learner.spread * torch.randn(len(batch), 1, len(names))  # or it would know scenes by heart
        changes = error_changes(learner(cues), responses[batch].float(), truth[batch])
        return (changes[:, 0] + WORSE_WEIGHT * changes[:, 0].relu() + QUIET_BANDS_WEIGHT * changes[:, 1]).mean()

    descend(learner, batch_loss, steps, rate=4e-3, decay=0.1)
    return learner.export(names)
