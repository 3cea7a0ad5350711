"""`python -m mojax`."""

from mojax.host.cli import command

if __name__ == "__main__":
    command()
