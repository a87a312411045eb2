"""python -m benchmarks [AUDIO_FOLDER]: run every benchmark, each in a process of its own."""

import subprocess
import sys

for name in ("quality", "speed", "nmf"):
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *sys.argv[1:]], check=True)
