"""A coarse map of a block: where feedback outweighs the programme, of what kind, and what the programme is."""

from dataclasses import dataclass

from howlkill.detection.map_cues import map_cues
from howlkill.detection.scan import Floats, Scan, in_steps
from howlkill.models.convolution import load_map_network


@dataclass(frozen=True)
class Overview:
    """Log odds. `feedback` and `power` are shaped (steps, bands), and the others (steps,).

    Attributes:
        feedback: That feedback is the greater part of a cell.
        speech: That the programme is a talk.
        ringing: That a PA is close to instability.
        echo: That any feedback comes from a loop with a long delay.
        power: Each cell's power, against the block's loudest.
    """

    feedback: Floats
    speech: Floats
    ringing: Floats
    echo: Floats
    power: Floats


def overview(scan: Scan) -> Overview:
    log_odds = load_map_network("overview")(map_cues(scan))
    power = in_steps(10 ** ((scan.band_db - scan.band_db.max()) / 10)).mean(axis=1)
    speech, ringing, echo = log_odds[..., 1:].mean(axis=1).T
    return Overview(log_odds[..., 0], speech, ringing, echo, power)
