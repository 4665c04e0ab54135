"""`accelerate launch scripts/train.py ...` takes the arguments of `hf-caption train`."""

import sys

from hf_caption.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
