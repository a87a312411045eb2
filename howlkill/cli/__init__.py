"""The commands: the only place that prints or exits."""

import sys

from howlkill.runtime.process import collect_garbage_seldom, prepare_exit
lazy from howlkill.cli.launch import launch as launch_command


def main() -> None:
    signals = prepare_exit()  # before the slow imports, so that Ctrl-C is quiet during them too
    collect_garbage_seldom()
    try:
        launch_command(sys.argv[1:])
    except BaseException:
        if signals:  # a library may have turned the exit into an error of its own, such as a failed import
            sys.exit(128 + signals[0])
        raise
