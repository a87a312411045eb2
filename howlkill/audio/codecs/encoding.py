"""Encoding a track into packets that take the place and the timing of its old ones."""

import math
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import chain, count, islice
from struct import pack

import av
import numpy as np
from av.container import InputContainer, OutputContainer
from av.packet import PacketSideData, packet_sidedata_type_from_literal
from numpy.typing import NDArray

from howlkill.audio.codecs import choice, sndfile, speakers
from howlkill.audio.codecs.ffmpeg import SAMPLE_FORMATS, as_fraction, open_input, open_output
from howlkill.audio.codecs.streams import Stream
from howlkill.audio.codecs.timeline import Timeline
from howlkill.audio.containers import Target, Unfit
from howlkill.audio.track import Audio, blocks, temporary_path, using_temporary_folder

_VORBIS_KBPS = (64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 500)  # qualities 0 to 10, in stereo at 44.1 kHz
_MIN_MP3_PACKETS = 2  # or the file is not recognised
_FRAME_SAMPLES = 4096  # of each channel, handed to an encoder at once


@dataclass(frozen=True)
class Encoded:
    """A stream of the output, and its packets, whose timestamps count from the track's first sample."""

    stream: av.AudioStream
    packets: Iterator[av.Packet]
    notes: tuple[str, ...] = ()

    def placed(self, timeline: Timeline | None) -> Iterator[av.Packet]:
        """The packets, stamped for the output. Its header must have been written, which fixes the time base."""
        time_base, last = as_fraction(self.stream.time_base), None
        if (first := next(self.packets, None)) is None:
            return
        unit_s = as_fraction(first.time_base)
        stamp, scale = (timeline or Timeline(1, time_base)).stamper(unit_s, time_base), float(unit_s / time_base)
        for packet in chain([first], self.packets):
            timestamp = stamp(packet.pts or 0)
            packet.duration = round((packet.duration or 0) * scale)
            packet.pts = packet.dts = last = timestamp if last is None else max(timestamp, last + 1)
            packet.stream, packet.time_base = self.stream, time_base
            yield packet


def add_track(
    files: ExitStack, output: OutputContainer, audio: Audio, old: Stream | None, layout: str | None, target: Target
) -> Encoded:
    """Add `audio` to `output`, encoded like the `old` stream and for its `layout`, as far as the container allows."""
    if not audio.frames:
        raise Unfit("this format cannot hold a recording with no samples")
    name, codec, new_layout = _choose(output.format.name, audio, old, layout, converting=not target.keeps_container)
    like = old if old and old.codec == name else None
    rates = av.Codec(codec.encoder, "w").audio_rates or [audio.rate]
    rate = min((rate for rate in rates if rate >= audio.rate), default=max(rates))
    bit_rate = choice.bit_rate(name, rate, audio.channels, old.bit_rate if old else None)
    if name == "vorbis":
        track = _add_vorbis(files, output, audio, bit_rate, target.name)
    else:
        # If the old stream's priming was played as audio, the new one's must take its place, or all would shift by
        # it. An MP3 file needs no such care, because it gets a header that states the delay.
        unmarked = like and not like.primed and codec.delay and output.format.name != "mp3"
        muxer = files.enter_context(open_output(None, "null")) if unmarked or name == "opus" else output
        stream = muxer.add_stream(codec.encoder, rate)
        assert isinstance(stream, av.AudioStream)
        encoder = stream.codec_context
        encoder.bit_rate, encoder.layout = bit_rate, new_layout
        stream.time_base = encoder.time_base = Fraction(1, rate)
        if output.format.name == "adts":
            encoder.flags |= av.codec.context.Flags.global_header
        open_encoder(encoder, name, audio, like)
        if unmarked:
            track = _with_priming_as_audio(output, stream, audio, codec.delay)
        elif name == "opus":  # an open encoder's header cannot be changed, but that of a copy can
            muxer.start_encoding()
            copy = output.add_stream_from_template(stream)
            old_header = like.extradata if like else None
            copy.codec_context.extradata = speakers.opus_header(encoder.extradata or b"", old_header, layout)
            track = Encoded(copy, _packets(encoder, audio, 0))
        else:
            track = Encoded(stream, _packets(encoder, audio, 0))

    notes = []
    if old and not like and target.keeps_container:
        notes.append(f"this {old.codec} audio cannot be encoded again, so it became {name}")
    if name != "vorbis" and rate != audio.rate:
        notes.append(f"the output's codec has no rate of {audio.rate} Hz, so it was resampled to {rate} Hz")
    return replace(track, notes=tuple(notes))


def _choose(
    container: str, audio: Audio, old: Stream | None, layout: str | None, *, converting: bool
) -> tuple[str, choice.Codec, str]:
    """A codec and a layout that keep every channel whole: like the `old` stream, or else the container's default."""
    for like in (old, None):
        name, codec = choice.choose(container, audio, like, converting=converting)
        new_layout = speakers.choose_layout(name, audio.channels, layout)
        as_before = old and old.codec == name and speakers.speakers_of(old.layout) == speakers.speakers_of(new_layout)
        if as_before or (channel := speakers.harmed_channel(name, new_layout, audio)) is None:
            return name, codec, new_layout
        harm = f"{name} would take channel {channel + 1} for a subwoofer's, and keep only its bass"
    raise Unfit(harm)


def open_encoder(encoder: av.AudioCodecContext, name: str, audio: Audio, like: Stream | None) -> None:
    options = dict(like.encoder_options) if like else {}
    if not encoder.bit_rate:
        formats = [format for format in encoder.codec.audio_formats or () if format.packed.name == _format_name(audio)]
        if formats:
            encoder.format = formats[0]
        if name == "flac" and audio.format.bits == 32:
            options |= {"bits_per_raw_sample": "32", "strict": "experimental"}
    elif name == "aac":
        # At these bit rates nothing need be replaced by noise. On music, the older coders are 7 dB noisier.
        options |= {"aac_coder": "nmr", "aac_nmr_speed": "2", "aac_pns": "0", "aac_is": "0"}
    elif name == "opus":
        encoder.format = "flt"
        if audio.channels > 2:  # as surround, FFmpeg swaps some channels and filters one
            options["mapping_family"] = str(speakers.OPUS_DISCRETE)
    encoder.options.update(options)
    encoder.open()


def _with_priming_as_audio(output: OutputContainer, stream: av.AudioStream, audio: Audio, delay: int) -> Encoded:
    """A stream copied from the encoder's, before its header is written, does not announce the delay."""
    encoder, copy = stream.codec_context, output.add_stream_from_template(stream)
    copy.codec_context.layout, copy.codec_context.format = encoder.layout, encoder.format or "fltp"
    copy.codec_context.extradata = encoder.extradata
    return Encoded(copy, islice(_packets(encoder, audio, delay), math.ceil(audio.frames / encoder.frame_size)))


def _format_name(audio: Audio) -> str:
    if audio.format.kind == "float":
        return "flt" if audio.format.width == 4 else "dbl"
    return "s16" if audio.format.bits <= 16 else "s32"


def _packets(encoder: av.AudioCodecContext, audio: Audio, first: int) -> Iterator[av.Packet]:
    """The audio from frame `first` on, encoded."""
    samples = (audio.exact(*span) for span in blocks(first, audio.frames, audio.channels))
    if encoder.name != "libmp3lame":
        yield from encode_blocks(encoder, audio, samples, first)
        yield from (packet for packet in encoder.encode(None) if packet.size or packet.has_sidedata("new_extradata"))
        return
    # LAME holds back more than FFmpeg's buffer can take in a flush, so silence pushes the end out instead.
    silence = (np.zeros((_FRAME_SAMPLES, audio.channels)) for _ in count())
    end = round(audio.frames * encoder.rate / audio.rate)
    for index, packet in enumerate(encode_blocks(encoder, audio, chain(samples, silence), first)):
        start = packet.pts or 0
        padding = start + encoder.frame_size - end
        is_last = padding >= 0 and index + 1 >= _MIN_MP3_PACKETS
        if index == 0:  # FFmpeg's own figure stops at the length of one packet
            _set_skip(packet, -start, 0)
        if is_last:
            _set_skip(packet, 0, padding)
            packet.duration = max(end - start, 0)
        yield packet
        if is_last:
            return


def encode_blocks(
    encoder: av.AudioCodecContext, audio: Audio, samples: Iterator[NDArray[np.floating]], position: int
) -> Iterator[av.Packet]:
    """Encode (frames, channels) `samples` of `audio` from frame `position` on. The encoder is not flushed."""
    format = _format_name(audio)
    for codes in map(SAMPLE_FORMATS[format].encode, samples):
        for offset in range(0, len(codes), _FRAME_SAMPLES):  # uncompressed packets are as long as the frames
            frame = av.AudioFrame.from_ndarray(
                codes[offset : offset + _FRAME_SAMPLES].reshape(1, -1), format, encoder.layout.name
            )
            frame.rate, frame.time_base, frame.pts = audio.rate, Fraction(1, audio.rate), position + offset
            yield from encoder.encode(frame)
        position += len(codes)


def _set_skip(packet: av.Packet, priming: int, padding: int) -> None:
    """Tell decoders how many frames to drop at the packet's start and at its end."""
    figures = pack("<IIBB", priming, padding, 0, 0)
    skip = PacketSideData(packet_sidedata_type_from_literal("skip_samples"), len(figures))  # type: ignore[call-arg]
    skip.update(figures)
    packet.set_sidedata(skip)


def _add_vorbis(files: ExitStack, output: OutputContainer, audio: Audio, bit_rate: int, name: str) -> Encoded:
    """PyAV has no good Vorbis encoder, so libsndfile makes the packets."""
    stereo_kbps = bit_rate / 1000 * 2 / audio.channels * max(1, 44_100 / audio.rate)
    quality = next((quality for quality, kbps in enumerate(_VORBIS_KBPS) if kbps >= stereo_kbps), 10)
    path = temporary_path(files, name)
    with using_temporary_folder(name):
        sndfile.encode(path, _InVorbisOrder(audio), sndfile.Encoding("OGG", "VORBIS", "FILE", 1 - quality / 10), {})
    file = files.enter_context(open_input(path))
    stream = output.add_stream_from_template(file.streams.audio[0])
    return Encoded(stream, _vorbis_packets(file, audio.frames))


def _vorbis_packets(file: InputContainer, frames: int) -> Iterator[av.Packet]:
    """FFmpeg only estimates where Vorbis packets lie, so they are decoded to count their samples."""
    decoder = file.streams.audio[0].codec_context
    decoder.flags2 |= av.codec.context.Flags2.skip_manual
    position = None
    for packet in (packet for packet in file.demux() if packet.size):
        length = sum(frame.samples for frame in decoder.decode(packet))
        position = -length if position is None else position  # the first packet only primes the decoder
        packet.pts, packet.duration = position, min(length, frames - position)
        position += length
        yield packet


class _InVorbisOrder:
    def __init__(self, audio: Audio) -> None:
        self._audio = audio
        self.rate, self.channels, self.frames, self.format = audio.rate, audio.channels, audio.frames, audio.format

    def exact(self, start: int, stop: int) -> NDArray[np.float64]:
        order = sndfile.VORBIS_ORDERS.get(self.channels, range(self.channels))
        return np.take(self._audio.exact(start, stop), order, axis=1)
