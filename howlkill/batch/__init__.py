"""Many files at once: finding them, running them on workers, and resuming."""
