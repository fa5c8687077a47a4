"""Hydra entry point: `python train.py --help` shows the options of conf/train.yaml."""

from jointtrack.cli import scripts

if __name__ == "__main__":
    scripts.main(scripts.train)
