"""Which of a scene's tracks are feedback. The simulation knows, so no label is anyone's opinion."""

import numpy as np

from howlkill.audio.source import ArraySource
from howlkill.detection.blocks import Block, plan_blocks
from howlkill.detection.scan import Scan, scan_transform
from howlkill.detection.tracks import Tracks
from training.scenes import Scene

FEEDBACK, PROGRAMME, UNCLEAR = 1, 0, -1


def scene_blocks(scene: Scene) -> list[Block]:
    return plan_blocks(ArraySource(scene.mixture[:, None], scene.rate), [(0, np.inf)])


def label_tracks(scene: Scene, block: Block, scan: Scan, tracks: Tracks) -> tuple[np.ndarray, np.ndarray]:
    """Each track's label, and its share of the scene's feedback energy.

    Harmonics, faint side modes and notes that the loop merely coloured are `UNCLEAR`, and are not learned from.
    """
    if not len(scene.howl):
        return np.full(len(tracks), PROGRAMME), np.zeros(len(tracks))
    stft = scan_transform(scene.rate)
    howl, programme = (np.abs(stft.forward(x)) ** 2 for x in (scene.howl, scene.mixture - scene.howl))
    frame, column = tracks.peaks.frame + block.frames.start, tracks.peaks.position.round().astype(int)
    on_track = howl[frame, column]
    purity = tracks.mean(on_track / (on_track + programme[frame, column] + 1e-20))
    dominance = tracks.mean(on_track / (howl.max(axis=1)[frame] + 1e-20))
    share = 1.5 * tracks.total(on_track) / (howl.sum() + 1e-20)
    loud = tracks.most(on_track) > 3e-3 * howl.max()
    loud &= tracks.most(on_track) > 2e-3 * programme.sum(axis=1).mean()
    lasting = (tracks.sizes >= 20) & (share > 0.05) if scene.kind == "ringing" else share > 3e-3
    is_feedback = (purity > 0.75) & loud & ((dominance > 0.15) & lasting | (dominance > 0.08) & (tracks.sizes >= 60))
    return np.select([is_feedback, purity < 0.3], [FEEDBACK, PROGRAMME], UNCLEAR), share
