"""Hydra entry point: `python track.py --help` shows the options of conf/track.yaml."""

from jointtrack.cli import scripts

if __name__ == "__main__":
    scripts.main(scripts.track)
