"""The host side: the command line, the progress bar and the run directory."""
