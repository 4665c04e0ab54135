"""Make a trained model folder one of the package's bundled models: `python scripts/bundle.py runs/default boficap`."""

import argparse
from pathlib import Path

from hf_caption.hub.bundled import BUNDLES, write_bundle

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("name")
    arguments = parser.parse_args()
    write_bundle(arguments.folder, BUNDLES / arguments.name)
