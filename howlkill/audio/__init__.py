"""Reading in blocks, and writing that keeps everything else about a file."""
