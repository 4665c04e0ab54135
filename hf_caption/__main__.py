"""`python -m hf_caption`, and so `accelerate launch -m hf_caption`."""

import sys

from .cli import main

sys.exit(main())
