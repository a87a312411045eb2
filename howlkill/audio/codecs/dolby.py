"""What an AC-3 or E-AC-3 frame tells players about its purpose, its loudness and mixing down (ATSC A/52)."""

_SYNC = b"\x0b\x77"
_HEADER_BYTES = 16
_BITS_BEFORE_ID, _FIRST_EAC3_ID = 40, 11
_CENTRE_LEVELS, _SURROUND_LEVELS = ("0.707", "0.595", "0.5", "0.595"), ("0.707", "0.5", "0", "0.5")
_MONO, _STEREO = 1, 2
_FIRST_MONO_SERVICE = 5
NEUTRAL_DIALNORM = "-31"


def encoder_options(frame: bytes) -> dict[str, str]:
    """The options that make FFmpeg's encoder say the same. Anything but such a frame gives none."""
    if not frame.startswith(_SYNC) or len(frame) < _HEADER_BYTES:
        return {}
    bits = iter(f"{int.from_bytes(frame[:_HEADER_BYTES]):0{8 * _HEADER_BYTES}b}")

    def take(count: int) -> int:
        return int("".join(next(bits) for _ in range(count)), 2)

    options = {}
    take(_BITS_BEFORE_ID)
    if take(5) < _FIRST_EAC3_ID:  # E-AC-3 goes straight on to the dialogue level
        service, mode = take(3), take(3)
        if service < _FIRST_MONO_SERVICE or mode == _MONO:  # such as a description for the blind
            options["audio_service_type"] = str(service)
        if mode & 1 and mode != _MONO:
            options["center_mixlev"] = _CENTRE_LEVELS[take(2)]
        if mode & 4:
            options["surround_mixlev"] = _SURROUND_LEVELS[take(2)]
        if mode == _STEREO:
            options["dsur_mode"] = str(take(2) % 3)  # 3 is reserved
        take(1)  # whether there is an LFE
    return options | {"dialnorm": f"-{take(5) or 31}"}
