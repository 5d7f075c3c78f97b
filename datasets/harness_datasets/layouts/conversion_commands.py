"""Interpretation of the audio conversion pipelines in Kaldi and lhotse manifests.

No command is run. A pipeline that only decodes one file, resamples it or selects a channel is
replaced by reading that file; any other pipeline is rejected.
"""

import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import PurePosixPath

from harness_datasets.errors import DatasetError
from harness_datasets.formats.fields import quote_field

STANDARD_INPUT_NAMES = "-", "pipe:", "pipe:0", "/dev/stdin"
STANDARD_OUTPUT_NAMES = "-", "pipe:", "pipe:1", "/dev/stdout"

_SHELL_SYNTAX_PATTERN = re.compile(r"[$`]|^[;&<>()|]+$")
_DISCARDED_STDERR_PATTERN = re.compile(r"\s2>\s*/dev/null")
_SAMPLE_RATE_PATTERN = re.compile(r"(\d{1,6}(?:\.\d+)?)(k?)")
_SOX_FLAG_PATTERN = re.compile(r"-[qRDLBsu1-4]|-V\d?|--no-dither|--ignore-length")
_SOX_LONG_OPTIONS = {
    "--type": "-t",
    "--rate": "-r",
    "--bits": "-b",
    "--channels": "-c",
    "--encoding": "-e",
}
_FLAC_FLAG_PATTERN = re.compile(r"-[cdsf]+|--(decode|stdout|silent|totally-silent|force)")
_FFMPEG_FLAGS = "-y", "-vn", "-nostdin", "-nostats", "-hide_banner"
_FFMPEG_NEUTRAL_OPTIONS = "-f", "-threads", "-v", "-loglevel", "-ab", "-b:a"
_FFMPEG_CHANNEL_PATTERN = re.compile(
    r"-map_channel 0\.0\.(\d\d?)|-(?:af|filter:a) pan=(?:mono|1c)\|c0=c(\d\d?)"
)


class _UnsupportedArgumentError(ValueError):
    """A program or an argument does more than convert audio. The message is that token."""


@dataclass
class Conversion:
    """The effect of a pipeline.

    Attributes
    ----------
    file_name : str
        The input file, as written.
    channel : int, tuple of int or None
        The selected channels, numbered from 1. None mixes all channels.
    min_sample_rate : float or None
        The lowest rate in Hz to which the audio is resampled.
    is_mono : bool
        Whether a stage has already selected a channel or mixed them.
    """

    file_name: str = ""
    channel: int | tuple[int, ...] | None = None
    min_sample_rate: float | None = None
    is_mono: bool = False

    def set_input(self, name: str) -> None:
        """Record a stage's input: a file for the first stage, and the pipe for the others."""
        if (name in STANDARD_INPUT_NAMES) != bool(self.file_name):
            raise _UnsupportedArgumentError(name)
        self.file_name = self.file_name or name

    def reduce_to_mono(self, channel: int | tuple[int, ...] | None) -> None:
        """Select `channel`, or mix if it is None. This has no effect on mono audio."""
        if not self.is_mono:
            self.channel = channel
            self.is_mono = True

    def add_sample_rate(self, rate_text: str) -> None:
        """Record a sample rate such as "16000" or "16k"."""
        match = _SAMPLE_RATE_PATTERN.fullmatch(rate_text)
        if not match:
            raise _UnsupportedArgumentError(rate_text)
        sample_rate = float(match[1]) * (1000 if match[2] else 1)
        self.min_sample_rate = min(sample_rate, self.min_sample_rate or sample_rate)


def parse_conversion(command: str, location: str) -> Conversion:
    """Interpret a pipeline of `sox`, `sph2pipe`, `flac`, `ffmpeg` and `cat`.

    Parameters
    ----------
    command : str
        The pipeline, with or without Kaldi's trailing `|`.
    location : str
        File and line number, for the error message.

    Returns
    -------
    Conversion

    Raises
    ------
    DatasetError
        If the pipeline does anything else. The message names the first such argument.
    """
    conversion = Conversion()
    try:
        for program, *arguments in _split_pipeline(command):
            parse_arguments = _PARSERS_BY_PROGRAM.get(PurePosixPath(program).name)
            if parse_arguments is None:
                raise _UnsupportedArgumentError(program)
            parse_arguments(conversion, iter(arguments))
        if not conversion.file_name:
            raise _UnsupportedArgumentError(command)
    except ValueError as error:  # shlex raises it for an unclosed quotation.
        raise DatasetError(
            f"{location}: {quote_field(command)} is a shell command, and those are never run; "
            f"{quote_field(str(error))} is not a plain format conversion, so save the command's "
            "output and write the path of that file"
        ) from None
    return conversion


def _split_pipeline(command: str) -> list[list[str]]:
    lexer = shlex.shlex(
        _DISCARDED_STDERR_PATTERN.sub("", command), posix=True, punctuation_chars=True
    )
    lexer.whitespace_split = True
    lexer.commenters = ""
    tokens = list(lexer)
    for token in tokens:
        if token != "|" and _SHELL_SYNTAX_PATTERN.search(token):
            raise _UnsupportedArgumentError(token)
    return [list(stage) for is_pipe, stage in groupby(tokens, "|".__eq__) if not is_pipe]


def _parse_cat(conversion: Conversion, arguments: Iterator[str]) -> None:
    for argument in arguments:
        conversion.set_input(argument)


def _parse_flac(conversion: Conversion, arguments: Iterator[str]) -> None:
    for argument in arguments:
        if argument == "-" or not argument.startswith("-"):
            conversion.set_input(argument)
        elif not _FLAC_FLAG_PATTERN.fullmatch(argument):
            raise _UnsupportedArgumentError(argument)


def _parse_sph2pipe(conversion: Conversion, arguments: Iterator[str]) -> None:
    for argument in arguments:
        if argument == "-c":
            conversion.reduce_to_mono(_parse_channel_number("-c", next(arguments, "")))
        elif argument == "-f":
            next(arguments, "")
        elif not argument.startswith("-"):
            conversion.set_input(argument)
        elif argument != "-p":
            raise _UnsupportedArgumentError(argument)


def _parse_ffmpeg(conversion: Conversion, arguments: Iterator[str]) -> None:
    has_input = is_mixed = False
    for option in arguments:
        if option in _FFMPEG_FLAGS or option in STANDARD_OUTPUT_NAMES:
            continue
        value = next(arguments, "")
        is_pcm_codec = option in ("-acodec", "-c:a") and value.startswith("pcm_")
        if option == "-i":
            conversion.set_input(value)
            has_input = True
        elif has_input and option == "-ar":
            conversion.add_sample_rate(value)
        elif has_input and option == "-ac" and value == "1":
            is_mixed = True
        elif not conversion.is_mono and (
            match := _FFMPEG_CHANNEL_PATTERN.fullmatch(f"{option} {value}")
        ):
            conversion.reduce_to_mono(int(match[1] or match[2]) + 1)
        elif option not in _FFMPEG_NEUTRAL_OPTIONS and not is_pcm_codec:
            raise _UnsupportedArgumentError(f"{option} {value}".strip())
    if is_mixed:
        conversion.reduce_to_mono(None)


def _parse_sox(conversion: Conversion, arguments: Iterator[str]) -> None:
    """Parse `[OPTIONS] INPUT [OPTIONS] OUTPUT [EFFECTS]`."""
    input_name, input_options = _parse_sox_file(arguments)
    conversion.set_input(input_name)
    # These options reinterpret the input's samples instead of converting them.
    if "-r" in input_options:
        raise _UnsupportedArgumentError(f"-r {input_options['-r']} {input_name}")
    if input_options.get("-t") == "raw":
        raise _UnsupportedArgumentError("-t raw")
    output_name, output_options = _parse_sox_file(arguments)
    if output_name not in STANDARD_OUTPUT_NAMES:
        raise _UnsupportedArgumentError(output_name)
    _parse_sox_effects(conversion, arguments)
    if "-r" in output_options:
        conversion.add_sample_rate(output_options["-r"])
    if output_options.get("-c") == "1":
        conversion.reduce_to_mono(None)


def _parse_sox_file(arguments: Iterator[str]) -> tuple[str, dict[str, str]]:
    """Consume a file name and the options before it."""
    options: dict[str, str] = {}
    for argument in arguments:
        if argument == "-" or not argument.startswith("-"):
            return argument, options
        name, _, value = argument.partition("=")
        name = _SOX_LONG_OPTIONS.get(name, name)
        if name[:2] in _SOX_LONG_OPTIONS.values():
            options[name[:2]] = value or name[2:] or next(arguments, "")
        elif not _SOX_FLAG_PATTERN.fullmatch(argument):
            raise _UnsupportedArgumentError(argument)
    raise _UnsupportedArgumentError("sox")


def _parse_sox_effects(conversion: Conversion, arguments: Iterator[str]) -> None:
    for effect in arguments:
        if effect == "rate":
            values = (value for value in arguments if not value.startswith("-"))
            conversion.add_sample_rate(next(values, effect))
        elif effect == "remix":
            value = next(arguments, "")
            conversion.reduce_to_mono(None if value == "-" else _parse_remix_channels(value))
        elif effect == "channels" and next(arguments, "") == "1":
            conversion.reduce_to_mono(None)
        elif effect != "dither":
            raise _UnsupportedArgumentError(effect)


def _parse_remix_channels(value: str) -> int | tuple[int, ...]:
    """Parse the input channels of one output channel, such as `2`, `1,3` or `1-4`."""
    channels: list[int] = []
    for item in value.split(","):
        bounds = [_parse_channel_number("remix", bound) for bound in item.split("-", 1)]
        channels += range(min(bounds), max(bounds) + 1)
    if len(set(channels)) < len(channels):  # sox weights a repeated channel more.
        raise _UnsupportedArgumentError(f"remix {value}")
    return channels[0] if len(channels) == 1 else tuple(sorted(channels))


def _parse_channel_number(option: str, value: str) -> int:
    if not re.fullmatch(r"[1-9]\d?", value):
        raise _UnsupportedArgumentError(f"{option} {value}")
    return int(value)


_PARSERS_BY_PROGRAM: dict[str, Callable[[Conversion, Iterator[str]], None]] = {
    "cat": _parse_cat,
    "ffmpeg": _parse_ffmpeg,
    "flac": _parse_flac,
    "sox": _parse_sox,
    "sph2pipe": _parse_sph2pipe,
}
